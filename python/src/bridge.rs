//! One call of a procedure as Python sees it: its values in both directions, and what it asks of Python while it runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use cinn_jit::BoundCall;
use cinn_jit::host::{self, Container, Datum, Holder, Host, Sketch, Table, Tuple};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::array::Array;
use crate::errors::{self, OrRaise};
use crate::loan::{Loan, address, contents, kind_of};
use crate::random::Draws;
use crate::run::Objects;
use crate::value::Value;
use crate::{sketch, threads};

/// Keeps the memory that a procedure has allocated alive, as the base of the arrays that are in it.
#[pyclass(frozen, module = "cinn_jit._native")]
struct Memory(#[expect(dead_code)] host::Array);

/// Its Python objects are touched only while the thread is attached.
pub struct Bridge<'a, 'py> {
    py: Python<'py>,
    objects: &'a Objects<'a, 'py>,
    unchanging: Vec<usize>,
    borrowed: RefCell<Borrowed<'py>>,
    draws: Draws,
}

/// The caller's containers that the call has a copy of.
#[derive(Default)]
struct Borrowed<'py> {
    all: Vec<Loan<'py>>,
    /// Their places, by the address of the object and by that of the copy.
    places: HashMap<usize, usize>,
    /// Those of the arguments that have been asked for, by their places among the call's objects.
    arguments: HashMap<usize, Datum>,
}

/// The objects that have been made of data, by the addresses of those, so that one is made of each.
pub type Made<'py> = HashMap<usize, Bound<'py, PyAny>>;

impl<'a, 'py> Bridge<'a, 'py> {
    #[inline]
    pub fn new(py: Python<'py>, call: &BoundCall<'_>, objects: &'a Objects<'a, 'py>) -> Self {
        Bridge {
            py,
            objects,
            unchanging: call.unchanging().collect(),
            borrowed: RefCell::default(),
            draws: Draws::default(),
        }
    }

    /// Ends the call, however that has gone: it lets go of the generators, and gives the caller's containers their changes.
    pub fn finish(&self, made: &mut Made<'py>) -> PyResult<()> {
        self.draws.release(self.py).and_then(|()| self.give_back(made))
    }

    fn give_back(&self, made: &mut Made<'py>) -> PyResult<()> {
        for loan in &self.borrowed.borrow().all {
            let Some(changes) = loan.changes() else { continue };
            let mut unchanging = self.unchanging.iter().copied().filter_map(self.objects).filter_map(Value::object);
            if unchanging.any(|other| other.is(&loan.object)) {
                let problem = "a container that changes is both an item of one argument and a value of its own; pass it only once";
                return Err(errors::named(self.py, "NotImplementedError", problem));
            }
            loan.give_back(changes, &mut |item| self.to_python(item, made))?;
        }
        Ok(())
    }

    pub fn to_python(&self, datum: &Datum, made: &mut Made<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (py, address) = (self.py, address(datum));
        let borrowed = self.borrowed.borrow();
        if let Some(object) =
            address.and_then(|own| made.get(&own).or_else(|| Some(&borrowed.all[*borrowed.places.get(&own)?].object)))
        {
            return Ok(object.clone());
        }
        let object = match datum {
            _ if let Some((number, is_weak)) = datum.as_number() => {
                if is_weak {
                    sketch::number_to_python(py, number)
                } else {
                    Array::scalar(py, number)?
                }
            }
            Datum::Array(array) => self.array_to_python(array)?,
            Datum::Tuple(tuple) => {
                let items = tuple.items.iter().map(|item| self.to_python(item, made)).collect::<PyResult<_>>()?;
                sketch::holding(py, &tuple.record.clone().map_or(Holder::Tuple, Holder::Record), items)?
            }
            Datum::List(_) | Datum::Table(_) => self.container_to_python(datum, made)?,
            Datum::Constant(constant) => sketch::to_python(py, constant, self.objects)?,
            Datum::Opaque(object) if let Some(object) = object.downcast_ref::<Py<PyAny>>() => object.bind(py).clone(),
            _ => py.None().into_bound(py),
        };
        made.extend(address.map(|own| (own, object.clone())));
        Ok(object)
    }

    fn container_to_python(&self, container: &Datum, made: &mut Made<'py>) -> PyResult<Bound<'py, PyAny>> {
        let items = contents(container).into_iter().map(|item| self.to_python(&item, made));
        let items = items.collect::<PyResult<Vec<_>>>()?;
        match kind_of(container) {
            Container::Dict => {
                let dict = PyDict::new(self.py);
                items.chunks(2).try_for_each(|pair| dict.set_item(&pair[0], &pair[1])).map(|()| dict.into_any())
            }
            other => sketch::holding(self.py, &Holder::Container(other), items),
        }
    }

    fn array_to_python(&self, array: &host::Array) -> PyResult<Bound<'py, PyAny>> {
        let owner = match (array.argument(), array.host().and_then(|owner| owner.downcast_ref::<Py<PyAny>>())) {
            (Some(place), _) => {
                (self.objects)(place).and_then(if array.is_view() { Value::array } else { Value::object }).cloned()
            }
            (_, Some(owner)) => Some(owner.bind(self.py).clone()),
            _ => return Array::over(array, Bound::new(self.py, Memory(array.clone()))?.into_any()),
        };
        let owner = owner.ok_or_else(|| errors::named(self.py, "RuntimeError", "an array has no owner"))?;
        if array.is_view() { Array::over(array, owner) } else { Ok(owner) }
    }

    /// A container that `is_lent` is to get its changes back.
    fn to_datum(&self, object: &Bound<'py, PyAny>, is_lent: bool) -> PyResult<Datum> {
        if let Some((number, is_weak)) = sketch::number_of(object)? {
            return Ok(Datum::number(number, is_weak));
        } else if let Some(array) = Array::of(object) {
            return array.for_procedure().map(Datum::Array).or_raise(self.py);
        } else if object.is_none() {
            return Ok(Datum::None);
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            return Ok(Datum::Constant(Rc::new(Sketch::Text(text.to_string_lossy().into()))));
        } else if let Some(&place) = self.borrowed.borrow().places.get(&object.as_ptr().addr()) {
            return Ok(self.borrowed.borrow().all[place].copy.clone());
        }
        let Some((holder, items)) = sketch::parts_of(object)? else {
            return Ok(Datum::Opaque(Rc::new(Box::new(object.clone().unbind()))));
        };
        let items = items.iter().map(|item| self.to_datum(item, is_lent)).collect::<PyResult<_>>()?;
        let copy = match holder {
            Holder::Tuple => return Ok(Datum::Tuple(Rc::new(Tuple { record: None, items }))),
            Holder::Record(record) => return Ok(Datum::Tuple(Rc::new(Tuple { record: Some(record), items }))),
            Holder::Container(Container::List) => Datum::list(items),
            Holder::Container(container) => {
                Datum::Table(Rc::new(RefCell::new(Table::of(container, items).or_raise(self.py)?)))
            }
        };
        if is_lent {
            let Borrowed { all, places, .. } = &mut *self.borrowed.borrow_mut();
            places.extend([object.as_ptr().addr()].into_iter().chain(address(&copy)).map(|own| (own, all.len())));
            all.push(Loan::new(object.clone(), copy.clone()));
        }
        Ok(copy)
    }

    fn borrow(&self, place: usize) -> PyResult<Datum> {
        let object = sketch::to_python(self.py, &Sketch::Argument(place), self.objects)?;
        let datum = self.to_datum(&object, true)?;
        self.borrowed.borrow_mut().arguments.insert(place, datum.clone());
        Ok(datum)
    }

    fn call_python(&self, args: &[Datum], keywords: &[Arc<str>]) -> PyResult<Datum> {
        // What is called may draw, or wait for a thread that does; and it must see the changes to a container that it is given.
        let made = &mut Made::new();
        if args.iter().any(|arg| matches!(arg, Datum::List(_) | Datum::Table(_) | Datum::Tuple(_))) {
            self.give_back(made)?;
        }
        self.draws.release(self.py)?;
        let args = args.iter().map(|arg| self.to_python(arg, made)).collect::<PyResult<Vec<_>>>()?;
        let ((positional, others), named) = (args.split_at(args.len() - keywords.len()), PyDict::new(self.py));
        keywords.iter().zip(others).try_for_each(|(keyword, value)| named.set_item(&**keyword, value))?;
        self.to_datum(&positional[0].call(PyTuple::new(self.py, &positional[1..])?, Some(&named))?, false)
    }
}

impl Host for Bridge<'_, '_> {
    fn poll(&self, is_alone: bool) -> cinn_jit::Result<()> {
        let look = |py: Python<'_>| self.draws.release(py).and_then(|()| py.check_signals());
        match threads::is_time_to_look() {
            true if is_alone => threads::attach(look),
            true => threads::attach_among_helpers(look),
            false => Ok(()),
        }
    }

    fn argument(&self, place: usize) -> cinn_jit::Result<Datum> {
        let known = self.borrowed.borrow().arguments.get(&place).cloned();
        known.map_or_else(|| threads::attach(|_| self.borrow(place)), Ok)
    }

    fn quick(&self, name: &str, args: &[Datum], keywords: &[Arc<str>]) -> Option<host::Quick> {
        self.draws.quick(name, args, keywords)
    }

    fn call(&self, name: &str, args: &[Datum], keywords: &[Arc<str>]) -> cinn_jit::Result<Datum> {
        match self
            .draws
            .draw(name, args, keywords, &|datum| self.to_python(datum, &mut Made::new()).map(Bound::unbind))?
        {
            Some(number) => Ok(number),
            None => threads::attach(|py| {
                self.call_python(args, keywords).and_then(|result| py.check_signals().map(|()| result))
            }),
        }
    }
}
