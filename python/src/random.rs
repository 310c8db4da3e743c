//! Single random numbers without the GIL: NumPy's own C functions, on a bit generator whose lock is held.
//!
//! A lock is taken at the first draw, and kept until Python next runs on this thread.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::rc::Rc;
use std::sync::Arc;

use cinn_jit::host::{Datum, Quick, Sketch};
use cinn_jit::{DType, Scalar};
use pyo3::prelude::*;

use crate::threads;

/// NumPy's `bitgen_t`, or the state in that, which only its functions look into.
type Bits = *mut c_void;

/// More than the `binomial_t` has in which NumPy keeps what it has worked out for the last parameters.
type BinomialCache = [u64; 32];

/// What `_random.plan` says of one call in the text.
#[derive(FromPyObject)]
struct Plan {
    /// The generator, or the `RandomState`.
    owner: Py<PyAny>,
    lock: Py<PyAny>,
    /// What `function` takes first.
    bits: usize,
    form: String,
    function: usize,
    /// For each parameter: the place of its argument, its default, and the least and the greatest that it may be.
    params: Vec<(Option<usize>, f64, f64, f64)>,
}

/// How the C function is called.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// With up to two doubles, for a double.
    Real,
    /// With the first parameter, and how far the second is above it.
    Uniform,
    /// With one double, for a Python int.
    Count,
    Binomial,
    /// `Generator.integers`, or else `randint`, which masks and gives a Python int.
    Integers {
        is_legacy: bool,
    },
    /// These are `RandomState`'s own, of uniform doubles.
    LegacyNormal,
    LegacyExponential,
}

struct Site {
    /// The addresses of its name and of what it draws from.
    key: (usize, usize),
    /// It keeps the second of those from being used again.
    _subject: Datum,
    draw: Option<Rc<(Plan, Form, Rc<Source>)>>,
}

struct Source {
    owner: Py<PyAny>,
    lock: Py<PyAny>,
    is_held: Cell<bool>,
    /// Once it has been read from a `RandomState`: the second normal of a pair, if one is left.
    spare_normal: Cell<Option<Option<f64>>>,
}

#[derive(Default)]
pub struct Draws {
    sites: RefCell<Vec<Site>>,
}

/// A loop that makes a generator in each round would otherwise keep them all.
const MOST_SITES: usize = 64;

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("cinn_jit._random")
}

type ToPython<'a> = &'a dyn Fn(&Datum) -> PyResult<Py<PyAny>>;

impl Form {
    fn dtype(self) -> DType {
        if matches!(self, Form::Count | Form::Binomial | Form::Integers { .. }) { DType::I64 } else { DType::F64 }
    }
}

impl Source {
    #[inline]
    fn is_ready(&self, form: Form) -> bool {
        self.is_held.get() && (form != Form::LegacyNormal || self.spare_normal.get().is_some())
    }
}

/// The key of a call that may be a draw, and what it draws from.
fn site_of<'a>(name: &str, args: &'a [Datum], keywords: &[Arc<str>]) -> Option<((usize, usize), &'a Datum)> {
    // A method that has no object of its own has its generator as the first argument.
    let (subject, own) = match args {
        _ if !name.starts_with("numpy.random.") => return None,
        [_, subject @ Datum::Opaque(object), ..] => (subject, Rc::as_ptr(object).addr()),
        [subject @ Datum::Constant(callee), ..] => {
            (subject, if let Sketch::Argument(place) = **callee { place + 1 } else { 0 })
        }
        _ => return None,
    };
    Some(((name.as_ptr().addr() ^ args.len().rotate_right(8) ^ keywords.as_ptr().addr().rotate_left(17), own), subject))
}

/// The bits of a number, unless a lock must be taken first, or NumPy is to see to the arguments.
#[inline]
fn drawn((plan, form, source): &(Plan, Form, Rc<Source>), numbers: &[Scalar]) -> Option<u64> {
    let params = parameters(plan, *form, numbers).filter(|_| source.is_ready(*form))?;
    // SAFETY: the plan has a function of NumPy's that has this form, and the lock of these bits is held.
    Some(unsafe {
        call(
            plan.function,
            *form,
            (std::ptr::with_exposed_provenance_mut(plan.bits), source),
            params.get(..plan.params.len())?,
        )
    })
}

impl Draws {
    /// The result of a call, if it is such a draw. `to_python` is called only while the thread is attached.
    pub fn draw(
        &self,
        name: &str,
        args: &[Datum],
        keywords: &[Arc<str>],
        to_python: ToPython<'_>,
    ) -> cinn_jit::Result<Option<Datum>> {
        let Some((key, subject)) = site_of(name, args, keywords) else { return Ok(None) };
        let known = self.sites.borrow().iter().position(|site| site.key == key);
        let place = known.map_or_else(
            || threads::attach(|py| self.add_site(py, (key, subject), (name, args, keywords), to_python)),
            Ok,
        )?;
        let Some(draw) = self.sites.borrow()[place].draw.clone() else { return Ok(None) };
        let number = |arg: &Datum| arg.as_number().map(|number| number.0);
        let numbers =
            args[1 + usize::from(matches!(subject, Datum::Opaque(_)))..].iter().map(number).collect::<Option<Vec<_>>>();
        let (plan, form, source) = &*draw;
        let Some(numbers) = numbers.filter(|numbers| parameters(plan, *form, numbers).is_some()) else {
            return Ok(None);
        };
        if !source.is_ready(*form) {
            threads::attach(|py| self.acquire(py, source, *form))?;
        }
        let drawn = drawn(&draw, &numbers).map(|bits| Scalar::from_bits(form.dtype(), bits));
        Ok(drawn.map(|number| Datum::number(number, *form != Form::Integers { is_legacy: false })))
    }

    pub fn quick(&self, name: &str, args: &[Datum], keywords: &[Arc<str>]) -> Option<Quick> {
        let (key, _) = site_of(name, args, keywords)?;
        let draw = self.sites.borrow().iter().find(|site| site.key == key)?.draw.clone()?;
        // The commonest draws have no parameter to look at.
        if draw.1 == Form::Real && draw.0.params.is_empty() {
            let (function, bits, source) =
                (draw.0.function, std::ptr::with_exposed_provenance_mut(draw.0.bits), draw.2.clone());
            let draw = move |dtype| {
                (dtype == DType::F64 && source.is_held.get()).then_some(())?;
                // SAFETY: as in `drawn`.
                Some(unsafe { call(function, Form::Real, (bits, &source), &[]) })
            };
            return Some(Rc::new(move |dtype, _| draw(dtype)));
        }
        Some(Rc::new(move |dtype, numbers| (dtype == draw.1.dtype()).then(|| drawn(&draw, numbers))?))
    }

    fn add_site(
        &self,
        py: Python<'_>,
        (key, subject): ((usize, usize), &Datum),
        (name, args, keywords): (&str, &[Datum], &[Arc<str>]),
        to_python: ToPython<'_>,
    ) -> PyResult<usize> {
        if self.sites.borrow().len() == MOST_SITES {
            self.release(py)?;
            self.sites.take();
        }
        let (first, keywords) =
            (1 + usize::from(matches!(subject, Datum::Opaque(_))), Vec::from_iter(keywords.iter().map(|own| &**own)));
        let plan: Option<Plan> =
            helpers(py)?.call_method1("plan", (name, to_python(subject)?, args.len() - first, keywords))?.extract()?;
        let mut sites = self.sites.borrow_mut();
        let draw = plan.and_then(|plan| {
            let form = match &*plan.form {
                "real" => Form::Real,
                "uniform" => Form::Uniform,
                "count" => Form::Count,
                "binomial" => Form::Binomial,
                "integers" | "randint" => Form::Integers { is_legacy: plan.form == "randint" },
                "legacy normal" => Form::LegacyNormal,
                "legacy exponential" => Form::LegacyExponential,
                _ => return None,
            };
            let known = sites
                .iter()
                .flat_map(|site| &site.draw)
                .find(|draw| draw.2.owner.is(&plan.owner))
                .map(|draw| draw.2.clone());
            let new = || {
                Rc::new(Source {
                    owner: plan.owner.clone_ref(py),
                    lock: plan.lock.clone_ref(py),
                    is_held: Cell::new(false),
                    spare_normal: Cell::new(None),
                })
            };
            let source = known.unwrap_or_else(new);
            Some(Rc::new((plan, form, source)))
        });
        sites.push(Site { key, _subject: subject.clone(), draw });
        Ok(sites.len() - 1)
    }

    fn acquire(&self, py: Python<'_>, source: &Source, form: Form) -> PyResult<()> {
        let acquire = |waits: bool| source.lock.call_method1(py, "acquire", (waits,))?.is_truthy(py);
        if form == Form::LegacyNormal || !acquire(false)? {
            // Whoever waits holds no other lock.
            self.release(py)?;
            if form == Form::LegacyNormal {
                source.spare_normal.set(Some(helpers(py)?.call_method1("spare_normal", (&source.owner,))?.extract()?));
            }
            acquire(true).inspect_err(|_| source.spare_normal.set(None))?;
        }
        source.is_held.set(true);
        Ok(())
    }

    pub fn release(&self, py: Python<'_>) -> PyResult<()> {
        let mut outcome = Ok(());
        for source in self
            .sites
            .borrow()
            .iter()
            .flat_map(|site| &site.draw)
            .map(|draw| &draw.2)
            .filter(|source| source.is_held.take())
        {
            // No Python code runs for this, so no signal's handler can come between.
            outcome = outcome.and(source.lock.call_method0(py, "release").map(drop));
            if let Some(spare) = source.spare_normal.take() {
                outcome = outcome
                    .and_then(|()| helpers(py)?.call_method1("set_spare_normal", (&source.owner, spare)).map(drop));
            }
        }
        outcome
    }
}

/// A parameter as a double, and as an integer if it is one.
type Parameter = (f64, i64);

/// `None` leaves the call to NumPy, which has the errors for them.
#[inline]
fn parameters(plan: &Plan, form: Form, args: &[Scalar]) -> Option<[Parameter; 2]> {
    let mut params = [(0.0, 0); 2];
    for (at, &(place, default, least, greatest)) in plan.params.iter().enumerate() {
        let needs_integer = matches!(form, Form::Integers { .. }) || (form == Form::Binomial && at == 0);
        let param = match place.map(|place| args.get(place)) {
            None => (default, default as i64),
            Some(Some(number)) if number.dtype() == DType::I64 => {
                (number.to_bits() as i64 as f64, number.to_bits() as i64)
            }
            Some(Some(number)) if number.dtype() == DType::F64 && !needs_integer => {
                (f64::from_bits(number.to_bits()), 0)
            }
            Some(Some(number)) if number.dtype().is_integer() && number.dtype() != DType::U64 => {
                (number.to_f64(), number.cast(DType::I64).to_bits() as i64)
            }
            Some(Some(number)) if number.dtype().is_float() && !needs_integer => (number.to_f64(), 0),
            _ => return None,
        };
        *params.get_mut(at)? = Some(param).filter(|param| (least..=greatest).contains(&param.0))?;
    }
    match (form, &params[..]) {
        (Form::Integers { .. }, [low, high]) if low.1 >= high.1 => None,
        (Form::Uniform, [low, high]) if !(0.0..=f64::MAX).contains(&(high.0 - low.0)) => None,
        _ => Some(params),
    }
}

/// # Safety
/// `function` must be of this form, for so many parameters, and nothing else may use `bits`.
#[inline(always)]
unsafe fn call(function: usize, form: Form, (bits, source): (Bits, &Source), params: &[Parameter]) -> u64 {
    let function: *const () = std::ptr::with_exposed_provenance(function);
    macro_rules! numpy {
        ($($arg:expr => $type:ty),* ; $result:ty) => {
            // SAFETY: as the caller promises.
            unsafe { std::mem::transmute::<*const (), unsafe extern "C" fn(Bits, $($type),*) -> $result>(function)(bits, $($arg),*) }
        };
    }
    let uniform = || numpy!(; f64);
    match (form, params) {
        (Form::Real, [a]) => numpy!(a.0 => f64; f64),
        (Form::Real, [a, b]) => numpy!(a.0 => f64, b.0 => f64; f64),
        (Form::Uniform, [low, high]) => numpy!(low.0 => f64, high.0 - low.0 => f64; f64),
        (Form::Count, [a]) => return numpy!(a.0 => f64; u64),
        (Form::Binomial, [n, p]) => return numpy!(p.0 => f64, n.1 => i64, &mut [0; 32] => &mut BinomialCache; u64),
        (Form::Integers { is_legacy }, [low, high]) => {
            let (span, mut drawn) = (high.1.wrapping_sub(low.1) as u64 - 1, 0);
            numpy!(low.1 as u64 => u64, span => u64, 1 => isize, is_legacy => bool, &mut drawn => &mut u64; ());
            return drawn;
        }
        (Form::LegacyNormal, []) => polar_normal(uniform, source),
        (Form::LegacyNormal, [mean, deviation]) => mean.0 + deviation.0 * polar_normal(uniform, source),
        (Form::LegacyExponential, [scale]) => scale.0 * -(1.0 - uniform()).ln(),
        _ => uniform(),
    }
    .to_bits()
}

/// Marsaglia's polar method, which gives two at a time. `RandomState` takes the second first.
fn polar_normal(uniform: impl Fn() -> f64, source: &Source) -> f64 {
    if let Some(Some(spare)) = source.spare_normal.replace(Some(None)) {
        return spare;
    }
    loop {
        let [x, y] = [(); 2].map(|()| 2.0 * uniform() - 1.0);
        let square = x * x + y * y;
        if square < 1.0 && square != 0.0 {
            let factor = (-2.0 * square.ln() / square).sqrt();
            source.spare_normal.set(Some(Some(factor * x)));
            return factor * y;
        }
    }
}
