//! What a user asks of a kernel, and the answer.

use std::fmt;

use super::Workload;
use super::cases::{Case, Cases};
use super::compare::{Contest, Outcome, Variant};
use super::example::Example;
use super::fixture::Fixture;
use super::pattern::{self, Observation};
use crate::base::threads::with_room;
use crate::{
    Arg, Backend, BoundCall, Builder, Compiler, DType, Error, ErrorKind, Expr, Isa, Kernel, OpPatternKind, Options,
};

/// A test of one kernel or op.
///
/// It runs the kernel on edge values, odd sizes and many strides, with every [`Isa`] that the CPU has, with and
/// without fusion, on one thread and on several. Every result must be [`Allowed`](crate::Allowed) by the interpreter,
/// and have the same bits in all of those runs unless it depends on the order of a float sum. The inputs are the same
/// every time.
///
/// | Varied | Over |
/// |---|---|
/// | values | uniform ones, random bits, and edges: both zeros, subnormals, infinities, NaN, ties, the ends of each integer. The first two parameters meet in every pair of edges |
/// | sizes | 0, 1, those around each vector width, and large odd ones, as far as the kernel takes them |
/// | strides | dense, padded, reversed, spaced, column-major and repeated, for outputs too. A write between or beside an output's elements is a failure |
///
/// A bad index must fail in the JIT as in the interpreter, and the case is then run again with good ones.
///
/// The interpreter runs the graph before anything is simplified or fused. An `f64` math function gets twice its bound,
/// since its reference is rounded too. Any NaN matches any other, `maximum` and its kin may give either zero, and
/// `sigmoid` and `silu` may flush to 0. Where an error has no useful bound, as in `sin(exp(x))` for a large `x` or in a
/// host kernel that is given rounded values, the interpreter allows anything, and the runs are only held to each other.
///
/// ```
/// use cinn_jit::testkit::Check;
/// use cinn_jit::{Compiler, DType, OpPatternKind, OpRegistry, Operator};
///
/// let ops = OpRegistry::with_builtins();
/// let mish = Operator::new("mish").set_formula(|x| &x[0] * x[0].apply("softplus").apply("tanh"));
/// ops.register(mish.set_pattern(OpPatternKind::ElementWise))?;
/// Check::op("mish", &[DType::F32]).compiler(&Compiler::new().with_ops(ops)).assert();
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[must_use = "nothing is checked until `assert` or `run`"]
pub struct Check<'a> {
    subject: Subject<'a>,
    compiler: Compiler,
    workload: Option<Workload>,
    groups: Option<Vec<OpPatternKind>>,
    kind: Option<OpPatternKind>,
    /// Whether a bolder behaviour than `kind` is a failure too.
    is_exact: bool,
    attributes: Vec<(String, Arg)>,
    most_elements: usize,
}

type Build<'a> = dyn Fn(&Builder) -> Vec<Expr> + 'a;

enum Subject<'a> {
    Text(String),
    Built(Box<Build<'a>>),
    /// With the operand that is no matrix, if any: its place and its sizes.
    Op(String, Vec<DType>, Option<(usize, &'static [&'static str])>),
    Call(Box<Example>),
    Runs(Vec<Example>),
}

/// What a check that passed has covered. It prints as one line.
#[derive(Clone, Debug)]
pub struct Report {
    cases: usize,
    observed_kind: Option<OpPatternKind>,
}

/// Why a check failed. `Debug` prints it like `Display`, so that a test can return it.
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub(super) String);

struct Findings {
    name: String,
    cases: usize,
    observation: Option<Observation>,
}

/// An op has two checks of broadcasting for each operand, so they get fewer elements than its matrices do.
const MOST_BROADCAST: usize = 2500;

/// Shrinking a failing case stops after this many runs.
const MOST_SHRINKING_RUNS: usize = 400;

impl<'a> Check<'a> {
    /// Checks the last `def` of `source`, on the sizes and ranges of its [`Workload`] comments among others.
    /// What its `#@` comments expect is checked too.
    pub fn new(source: &str) -> Self {
        Check::of(Subject::Text(source.into()))
    }

    /// Checks the kernel whose outputs `build` gives.
    pub fn built(build: impl Fn(&Builder) -> Vec<Expr> + 'a) -> Self {
        Check::of(Subject::Built(Box::new(build)))
    }

    /// Checks an op on one matrix of each of `dtypes`, and that it behaves as its declared kind says. For an
    /// `ElementWise` or `Broadcast` op, each operand is also tried as a row and as a column, if the op takes that.
    ///
    /// For other arguments, write a kernel that calls it, and use [`Check::behaves_as`].
    pub fn op(name: &str, dtypes: &[DType]) -> Self {
        Check::of(Subject::Op(name.into(), dtypes.to_vec(), None))
    }

    /// Checks the kernel that a [`Function`](crate::Function) has for this call, on the call's own arguments too. Its
    /// integer scalars keep their values throughout, since they may be counts or indices.
    ///
    /// A host's own def that is a procedure is run on copies, and each of its runs of array statements is checked from its first arguments.
    #[doc(hidden)]
    pub fn call(call: &BoundCall<'_>) -> Result<Self, Error> {
        let Some(procedure) = call.procedure().filter(|_| call.graph().composite().is_some_and(|own| !own.is_typed))
        else {
            return Ok(Check::of(Subject::Call(Box::new(Example::new(call.graph(), call.inputs())?))));
        };
        Ok(Check::of(Subject::Runs(procedure?.rehearse(Example::new)?)))
    }

    fn of(subject: Subject<'a>) -> Self {
        Check {
            subject,
            compiler: Compiler::new(),
            workload: None,
            groups: None,
            kind: None,
            is_exact: false,
            attributes: vec![],
            most_elements: 40_000,
        }
    }

    /// Uses this compiler's registries. Its options count only for the groups.
    pub fn compiler(self, compiler: &Compiler) -> Self {
        Check { compiler: compiler.clone(), ..self }
    }

    /// Uses these sizes and ranges instead of those in the text. A parameter with a range never leaves it.
    pub fn workload(self, workload: Workload) -> Self {
        Check { workload: Some(workload), ..self }
    }

    /// Expects groups of these kinds, in the order in which they run. A `Broadcast` group in which no tensor is
    /// broadcast, such as `x * x + 1`, is `ElementWise` too.
    pub fn groups(self, kinds: impl IntoIterator<Item = OpPatternKind>) -> Self {
        Check { groups: Some(kinds.into_iter().collect()), ..self }
    }

    /// Expects each output element to depend on no more of the inputs than `kind` allows.
    pub fn behaves_as(self, kind: OpPatternKind) -> Self {
        Check { kind: Some(kind), ..self }
    }

    /// Like [`Check::behaves_as`], and a bolder kind must not fit. All that is many to one counts as `Reduction`.
    pub fn behaves_exactly_as(self, kind: OpPatternKind) -> Self {
        Check { kind: Some(kind), is_exact: true, ..self }
    }

    /// Gives the op of a [`Check::op`] this argument, by keyword: `.attribute("axis", 0)`.
    pub fn attribute(mut self, name: &str, value: impl Into<Arg>) -> Self {
        self.attributes.push((name.into(), value.into()));
        self
    }

    /// Sets how many elements the largest case has, and so how long the check takes. The default is 40,000.
    pub fn most_elements(self, count: usize) -> Self {
        Check { most_elements: count, ..self }
    }

    /// Runs the check, and prints the report.
    ///
    /// # Panics
    /// With the [`Failure`], if there is one.
    #[track_caller]
    pub fn assert(&self) -> Report {
        match self.run() {
            Ok(report) => {
                println!("{report}");
                report
            }
            Err(failure) => panic!("{failure}"),
        }
    }

    /// Runs the check.
    pub fn run(&self) -> Result<Report, Failure> {
        with_room(|| Ok(self.check_all()))?
    }

    fn check_all(&self) -> Result<Report, Failure> {
        if !self.attributes.is_empty() && !matches!(self.subject, Subject::Op(..)) {
            return Err(Failure("only a `Check::op` takes attributes".into()));
        }
        if let Subject::Runs(examples) = &self.subject {
            let check = |example: &Example| Check {
                compiler: self.compiler.clone(),
                most_elements: self.most_elements,
                ..Check::of(Subject::Call(Box::new(example.clone())))
            };
            let cases =
                examples.iter().map(|example| Ok(check(example).check_all()?.cases)).sum::<Result<usize, Failure>>()?;
            return Ok(Report { cases: 1 + cases, observed_kind: None });
        }
        let fixture =
            if let Subject::Text(source) = &self.subject { Fixture::parse(source)? } else { Fixture::default() };
        if !fixture.check_compile(&self.compiler)? {
            return Ok(Report { cases: 0, observed_kind: None });
        }
        let mut findings = self.try_out(&fixture)?;
        // The builder lets an ElementWise op broadcast its operands, so for that only the values count.
        let shapes_count = [self.kind, self.declared_kind()].contains(&Some(OpPatternKind::Broadcast));
        for check in self.broadcasts() {
            let Findings { cases, observation, .. } = check.try_out(&fixture)?;
            findings.cases += cases;
            findings.observation = findings.observation.max(observation.filter(|_| shapes_count));
        }
        Ok(Report { cases: findings.cases, observed_kind: self.check_kind(findings)? })
    }

    /// Checks the groups and the values, and observes the kind if one is expected.
    fn try_out(&self, fixture: &Fixture<'_>) -> Result<Findings, Failure> {
        let interpreter = self.compile(Options::default().backend(Backend::Interp))?;
        let workload = match (&self.workload, &self.subject) {
            (Some(workload), _) => workload.clone(),
            (None, Subject::Text(source)) => Workload::parse(source)?,
            (None, Subject::Call(example)) => example.workload.clone(),
            (None, _) => Workload::default(),
        };
        self.check_groups()?;
        let mut variants = vec![];
        for (isa, fuse) in [(Isa::default(), false)].into_iter().chain(available().map(|isa| (isa, true))) {
            let options = if fuse { format!("isa={isa}") } else { format!("isa={isa} fuse=false") };
            variants.push(Variant { options, kernel: self.compile(Options::default().isa(isa).fuse(fuse))? });
        }
        let contest = Contest { interpreter, variants };
        let calls = fixture.check_calls(&contest)?;
        let cases = self.check_values(&contest, &mut Cases::new(&contest.interpreter, &workload), calls)?;
        let observes = self.expected_kind().map(|_| pattern::observe(&mut Cases::new(&contest.interpreter, &workload)));
        Ok(Findings { cases, name: contest.interpreter.name().into(), observation: observes.transpose()?.flatten() })
    }

    fn declared_kind(&self) -> Option<OpPatternKind> {
        let Subject::Op(name, ..) = &self.subject else { return None };
        self.compiler.ops().find(name)?.pattern()
    }

    fn expected_kind(&self) -> Option<OpPatternKind> {
        self.kind.or(self.declared_kind())
    }

    /// The checks of an op with one operand that the others broadcast.
    fn broadcasts(&self) -> Vec<Check<'a>> {
        let Subject::Op(name, dtypes, _) = &self.subject else { return vec![] };
        if dtypes.len() < 2 || self.expected_kind().is_none_or(|kind| kind > OpPatternKind::Broadcast) {
            return vec![];
        }
        let smaller = (0..dtypes.len()).flat_map(|place| [(place, &["n"][..]), (place, &["rows", "1"])]);
        let checks = smaller.map(|smaller| Check {
            compiler: self.compiler.clone(),
            workload: self.workload.clone(),
            kind: self.kind,
            attributes: self.attributes.clone(),
            most_elements: self.most_elements.min(MOST_BROADCAST),
            ..Check::of(Subject::Op(name.clone(), dtypes.clone(), Some(smaller)))
        });
        checks.filter(|check| check.compile(Options::default().backend(Backend::Interp)).is_ok()).collect()
    }

    fn compile(&self, options: Options) -> Result<Kernel, Error> {
        let compiler = self.compiler.clone().with_options(options);
        let kernel = match &self.subject {
            Subject::Text(source) => compiler.compile(source),
            Subject::Call(example) => compiler.pipeline(example.graph.clone()),
            Subject::Runs(_) => Err(Error::new(ErrorKind::Argument, "a procedure is no one kernel")),
            Subject::Built(build) => {
                let builder = compiler.builder("kernel");
                compiler.build(&builder, &build(&builder))
            }
            Subject::Op(name, dtypes, smaller) => {
                let builder = compiler.builder(name);
                let shape = |at| smaller.filter(|own| own.0 == at).map_or(&["rows", "n"][..], |own| own.1).to_vec();
                let param = |(at, &dtype)| builder.tensor(&format!("x{at}"), dtype, shape(at)).into();
                let args = Vec::from_iter(dtypes.iter().enumerate().map(param));
                let keywords = Vec::from_iter(self.attributes.iter().map(|(name, value)| (&name[..], value.clone())));
                compiler.build(&builder, &builder.call_many(name, &args, &keywords)?)
            }
        };
        kernel.map(|kernel| kernel.on_parts())
    }

    fn check_groups(&self) -> Result<(), Failure> {
        let Some(expected) = &self.groups else { return Ok(()) };
        let explanation = self.compile(self.compiler.options().clone())?.explain();
        if pattern::are_of_kinds(explanation.groups(), expected) {
            return Ok(());
        }
        Err(Failure(format!("expected the groups {expected:?}, but got:\n{}", explanation.to_string().trim_end())))
    }

    /// Gives the number of cases that ran to the end, with the `calls` of the text.
    fn check_values(&self, contest: &Contest, cases: &mut Cases<'_>, calls: usize) -> Result<usize, Failure> {
        let (mut agreed, mut refusal) = (calls, "no sizes fit; give some in a `# sizes:` comment".to_owned());
        let example = if let Subject::Call(example) = &self.subject { Some(example.case.clone()) } else { None };
        for mut case in example.into_iter().chain(cases.all(self.most_elements)?) {
            let mut outcome = contest.run(&case)?;
            if matches!(&outcome, Outcome::Refused(error) if error.kind() == ErrorKind::Index) {
                case = cases.with_good_indices(&case)?;
                outcome = contest.run(&case)?;
            }
            match outcome {
                Outcome::Agreed => agreed += usize::from(case.has_elements(contest.interpreter.params())),
                Outcome::Refused(error) => refusal = error.to_string(),
                Outcome::Differed(difference) => return Err(shrink(contest, cases, case, difference)?),
            }
        }
        if agreed == 0 {
            return Err(Failure(format!("`{}` ran on none of the inputs: {refusal}", contest.interpreter.name())));
        }
        Ok(agreed)
    }

    fn check_kind(&self, Findings { name, observation, .. }: Findings) -> Result<Option<OpPatternKind>, Failure> {
        let Some(declared) = self.expected_kind() else { return Ok(None) };
        match observation {
            Some(Observation { kind, .. }) if self.is_exact && kind < declared.min(OpPatternKind::Reduction) => {
                Err(Failure(format!("`{name}` should be exactly {declared}, but behaves as {kind}")))
            }
            Some(Observation { kind, .. }) if kind <= declared => Ok(Some(kind)),
            Some(Observation { kind, evidence }) => {
                Err(Failure(format!("`{name}` should be {declared}, but behaves as {kind}: {evidence}")))
            }
            None => Err(Failure(format!("`{name}` ran on none of the small inputs that would show its kind"))),
        }
    }
}

fn shrink(contest: &Contest, cases: &Cases<'_>, mut case: Case, mut difference: String) -> Result<Failure, Error> {
    let mut candidates = cases.simpler(&case)?.into_iter();
    for _ in 0..MOST_SHRINKING_RUNS {
        let Some(candidate) = candidates.next() else { break };
        if let Outcome::Differed(found) = contest.run(&candidate)? {
            (candidates, case, difference) = (cases.simpler(&candidate)?.into_iter(), candidate, found);
        }
    }
    let arguments = case.show(cases.kernel.params())?;
    Ok(Failure(format!("`{}`: {difference}\nthe smallest failing input found:{arguments}", cases.kernel.name())))
}

fn available() -> impl Iterator<Item = Isa> {
    Isa::ALL.iter().copied().filter(|isa| isa.is_available())
}

impl Report {
    /// The number of different inputs that were run. It is 0 only if the text expects not to compile.
    pub fn cases(&self) -> usize {
        self.cases
    }

    /// The instruction sets that could not be run, since this CPU or this build lacks them.
    pub fn skipped(&self) -> Vec<Isa> {
        Isa::ALL.iter().copied().filter(|isa| !isa.is_available()).collect()
    }

    /// The boldest kind that the kernel's behaviour fits, if a kind was checked. Whatever is many to one shows as
    /// `Reduction`, since the kinds above it allow any dependence.
    pub fn observed_kind(&self) -> Option<OpPatternKind> {
        self.observed_kind
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.cases == 0 {
            return f.write_str("refused as expected");
        }
        let list = |isas: Vec<Isa>| Vec::from_iter(isas.iter().map(Isa::to_string)).join(", ");
        write!(f, "{} inputs on {}", self.cases, list(available().collect()))?;
        if self.skipped().is_empty() { Ok(()) } else { write!(f, "; skipped {}", list(self.skipped())) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure(error.to_string())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
