//! The state of one call of a procedure, and its steps. The frame owns every array, so all are freed on any way out.

mod array;
mod native;
mod objects;
mod offers;
mod operands;
mod services;

mod spare;
mod views;
mod words;

use crate::ir::graph::Graph;
use std::cell::RefCell;

use smallvec::SmallVec;

pub use self::array::Array;
pub(crate) use self::native::{Linker, MachineCode};
use self::objects::{Boxer, unbox};
pub use self::objects::{Datum, Host, List, Quick, Real, Table, Tuple};
use self::offers::Memo;
use self::operands::Operands;
pub(crate) use self::operands::Target;
pub(crate) use self::services::STEP_SYMBOL;

pub(crate) use self::spare::Spare;
pub(crate) use self::views::pick_layout;
use crate::base::arguments::Input;
use crate::base::error::{Error, ErrorKind, Result, bail, error};
use crate::base::tensor::{RawView, Scalar};
use crate::base::threads::with_room;
use crate::ir::procedure::{
    Action, Application, LONGEST_AXIS, ObjectId, Operation, Pick, Place, Procedure, Slot, Step, StepId,
};

/// Python's own default.
const DEEPEST_RECURSION: usize = 1000;
/// Between two polls, in elements. A step counts for a few hundred.
const WORK_BETWEEN_POLLS: usize = 1 << 18;
const WORK_OF_A_STEP: usize = 256;

pub(crate) type Scalars = SmallVec<[Scalar; 8]>;
pub(crate) type Results = SmallVec<[Datum; 2]>;

/// What a frame needs of the rest of the compiler.
pub(crate) trait Engine: Host {
    /// Runs a routine's blocks, which take their steps in `frame`.
    fn routine(&self, routine: usize, frame: &mut Frame<'_>) -> Result<()>;

    /// Runs a kernel, and gives its results. The first goes to `target` instead, if there is one.
    fn run(
        &self,
        kernel: usize,
        inputs: &[Input<'_>],
        target: Option<Target<'_>>,
        made: (&mut Results, &mut Spare),
    ) -> Result<()>;

    /// The most threads that the call may use, and what gives each an engine.
    fn crew(&self) -> (Option<usize>, &dyn Crew);
}

pub(crate) trait Crew: Sync {
    /// The graph of each kernel.
    fn runs(&self) -> &[Graph];

    /// Calls a procedure that has the same kernels, on this thread alone.
    fn call(
        &self,
        code: (&Procedure, &MachineCode),
        inputs: &[Datum],
        poll: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Option<Datum>>>;
}

pub(crate) struct Frame<'a> {
    pub procedure: &'a Procedure,
    engine: &'a dyn Engine,
    inputs: &'a [Datum],
    /// Those of each routine that is running, one after another.
    slots: Vec<Option<Array>>,
    objects: Vec<Option<Datum>>,
    /// What the host has offered for each step, and the object that this is a method of.
    quick: Vec<Option<(Option<Datum>, Quick)>>,
    /// How many more levels of routines may be called.
    calls_left: usize,
    /// The arguments of a routine that is starting, or the results of one that has ended.
    passed: Vec<Option<Datum>>,
    /// Room for those of a run.
    windows: Vec<RawView>,
    spare: RefCell<Spare>,
    work: usize,
    memo: Memo,
}

impl<'a> Frame<'a> {
    /// Calls a procedure, and gives its results.
    pub fn call(procedure: &'a Procedure, engine: &'a dyn Engine, inputs: &'a [Datum]) -> Result<Vec<Option<Datum>>> {
        let mut frame = Frame {
            procedure,
            engine,
            inputs,
            slots: Vec::new(),
            objects: Vec::new(),
            quick: Vec::new(),
            calls_left: DEEPEST_RECURSION,
            passed: Vec::new(),
            windows: Vec::new(),
            spare: RefCell::default(),
            work: 0,
            memo: Memo::default(),
        };
        frame.routine(0).map(|()| frame.passed)
    }

    fn routine(&mut self, routine: usize) -> Result<()> {
        if self.calls_left == 0 {
            bail!(Limit as RecursionError, "the recursion is too deep; the limit is 1,000 calls");
        }
        let (outer, objects) = (self.slots.len(), self.objects.len());
        self.slots.resize_with(outer + self.procedure.slots.len(), || None);
        self.calls_left -= 1;
        self.objects.resize_with(objects + self.procedure.objects, || None);
        with_room(|| self.engine.routine(routine, self))?;
        self.calls_left += 1;
        self.slots.truncate(outer);
        self.objects.truncate(objects);
        Ok(())
    }

    fn slot(&mut self, slot: Slot) -> &mut Option<Array> {
        let first = self.slots.len() - self.procedure.slots.len();
        &mut self.slots[first + slot]
    }

    #[inline]
    fn replace(&mut self, slot: Slot, array: Option<Array>) {
        let old = std::mem::replace(self.slot(slot), array);
        self.spare.get_mut().keep(old);
    }

    pub fn held(&self, slot: Slot) -> Option<&Array> {
        self.slots[self.slots.len() - self.procedure.slots.len() + slot].as_ref()
    }

    #[inline]
    fn object(&self, object: ObjectId) -> usize {
        self.objects.len() - self.procedure.objects + object
    }

    /// What a place holds that is no variable.
    #[inline]
    fn datum(&self, place: Place) -> Option<Datum> {
        match place {
            Place::Scalar(_) => None,
            Place::Array(slot) => self.held(slot).cloned().map(Datum::Array),
            Place::Object(object) => self.objects[self.object(object)].clone(),
        }
    }

    pub fn array(&self, slot: Slot) -> Result<&Array> {
        self.held(slot).ok_or_else(|| error!(Internal, "a{slot} is used before it has a value"))
    }

    /// Gives those of a block's parameters that are no variables their values, all at once.
    pub fn pass(&mut self, params: &[Place], args: &[Option<Place>]) {
        let array = |(param, arg): (&Place, &Option<Place>)| match (*param, *arg) {
            (Place::Array(to), Some(Place::Array(from))) => Some((to, self.held(from).cloned())),
            (Place::Array(to), _) => Some((to, None)),
            _ => None,
        };
        for (to, array) in SmallVec::<[_; 4]>::from_iter(params.iter().zip(args).filter_map(array)) {
            self.replace(to, array);
        }
        if self.procedure.objects > 0 {
            let object = |(param, arg): (&Place, &Option<Place>)| {
                let Place::Object(to) = *param else { return None };
                Some((self.object(to), arg.and_then(|from| self.datum(from))))
            };
            for (to, datum) in SmallVec::<[_; 4]>::from_iter(params.iter().zip(args).filter_map(object)) {
                self.objects[to] = datum;
            }
        }
    }

    pub fn poll(&mut self) -> Result<()> {
        self.work = 0;
        self.engine.poll(true)
    }

    /// Polls if this many more elements make that due.
    fn count_work(&mut self, elements: usize) -> Result<()> {
        self.work = self.work.saturating_add(elements);
        if self.work > WORK_BETWEEN_POLLS { self.poll() } else { Ok(()) }
    }

    /// Takes a step. `scalars` holds those of its inputs, and then those of its outputs.
    pub fn step(&mut self, id: StepId, scalars: &mut Scalars) -> Result<()> {
        let step = &self.procedure.steps[id];

        self.act(id, step, scalars).map_err(|error| self.placed(error, id))?;
        self.count_work(WORK_OF_A_STEP)
    }

    /// The error of a step, as the caller is to see it.
    #[cold]
    pub fn placed(&self, mut error: Error, step: StepId) -> Error {
        let mut handlers =
            self.procedure.guarded.iter().filter(|guard| guard.0.contains(&step)).flat_map(|guard| &guard.1);
        // Only the host knows the class of its own exception.
        if let Some(class) = handlers.find(|class| error.kind() == ErrorKind::Host || error.exception().is_a(class)) {
            let problem = format!(
                "`except {class}` cannot catch what is raised at run time; test for it first. It was raised since"
            );
            error = error!(Type as NotImplementedError, "{problem} {}", error.message()).at(error.span());
        }
        error.at(self.procedure.steps[step].span)
    }

    #[inline]
    fn apply(&mut self, id: StepId, step: &Step, application: &Application, scalars: &mut Scalars) -> Result<()> {
        let (mut inputs, mut args) =
            (Boxer { frame: self, places: step.inputs.iter(), scalars: scalars.iter() }, SmallVec::<[Datum; 4]>::new());
        for arg in &application.args {
            args.push(inputs.value(arg)?);
        }
        let (result, mut outputs) =
            (objects::apply(&application.operation, &mut args, self.engine)?, step.outputs.iter());
        if let Operation::Host { name, keywords, .. } = &application.operation
            && let Some(quick) = self.engine.quick(name, &args, keywords)
        {
            self.quick.resize(self.procedure.steps.len(), None);
            self.quick[id] = Some((args.get(1).filter(|subject| matches!(subject, Datum::Opaque(_))).cloned(), quick));
        }
        scalars.clear();
        unbox(&application.result, result, &mut |part| {
            outputs.next().map_or(Ok(()), |&place| self.set(place, part, scalars))
        })?;
        outputs.next().map_or(Ok(()), |place| Err(error!(Internal, "a step gives {place} no value")))
    }

    fn act(&mut self, id: StepId, step: &Step, scalars: &mut Scalars) -> Result<()> {
        let one = match &step.action {
            Action::Inputs(places) => {
                scalars.clear();
                return step
                    .outputs
                    .iter()
                    .zip(places)
                    .try_for_each(|(&to, &place)| self.set(to, Some(self.inputs[place].clone()), scalars));
            }
            Action::Index { picks, .. } => {
                let old = if let Place::Array(slot) = step.outputs[0] { self.slot(slot).take() } else { None };
                Datum::Array(self.subject(step)?.picked(picks, scalars, old)?)
            }
            Action::Rearrange { graph, sharing } => {
                let mut operands = Operands::new();
                operands.gather(self, (&step.inputs, scalars), (step.inputs.iter().map(|_| None), false), &mut [])?;
                Datum::Array(views::rearrange(self.subject(step)?, graph, &operands.inputs, *sharing)?)
            }
            Action::Pack | Action::Zeros => {
                let (Place::Array(slot), Some(first)) = (step.outputs[0], scalars.first()) else {
                    bail!(Internal, "a vector has no length")
                };
                let (length, elements) = if let Action::Pack = step.action {
                    (scalars.len(), &scalars[..])
                } else {
                    (first.to_bits() as usize, &[][..])
                };
                Datum::Array(self.spare.get_mut().vector(self.procedure.slots[slot].0, length, elements)?)
            }
            Action::Apply(application) => return self.apply(id, step, application, scalars),
            Action::Fail(error) => return Err(error(scalars)),
            Action::Scatter => {
                self.work = self.work.saturating_add(WORK_BETWEEN_POLLS / 64);
                let arrays = self.arrays(&step.inputs).collect::<SmallVec<[_; 4]>>();
                let [array, values, indices @ ..] = &arrays[..] else { bail!(Internal, "a scatter has no values") };
                return views::scatter(array, values, indices);
            }
            Action::BadElement => return Err(views::bad_element(self.subject(step)?, scalars)),
            Action::Run { kernel, has_target, windows } => {
                return self.run(step, *kernel, (windows, *has_target), scalars);
            }
            Action::Enter => return self.receive(step, scalars),
            Action::Call { routine, present } => {
                self.send(step, present, scalars);
                self.routine(*routine)?;
                return self.receive(step, scalars);
            }
            Action::Return { present } => {
                self.send(step, present, scalars);
                return Ok(());
            }
        };
        scalars.clear();
        self.set(step.outputs[0], Some(one), scalars)
    }

    /// The array that a step is about.
    fn subject(&self, step: &Step) -> Result<&Array> {
        self.arrays(&step.inputs[..1]).next().ok_or_else(|| error!(Internal, "a step has no array to work on"))
    }

    fn arrays(&self, places: &[Place]) -> impl Iterator<Item = &Array> {
        places.iter().filter_map(|place| if let Place::Array(slot) = place { self.held(*slot) } else { None })
    }

    fn run(
        &mut self,
        step: &Step,
        kernel: usize,
        (windows, has_target): (&[Option<Vec<Pick>>], bool),
        scalars: &mut Scalars,
    ) -> Result<()> {
        // A product does more work than it has elements.
        let weigh = |work: usize, count: usize| work.saturating_add(count.saturating_mul(1 + count / 1024));
        let (mut room, mut results) = (std::mem::take(&mut self.windows), Results::new());
        if room.len() < windows.len() {
            room.resize(windows.len(), RawView::of_slice(std::ptr::dangling_mut::<u8>(), 0));
        }
        let work = {
            let mut operands = Operands::new();
            operands.gather(
                self,
                (&step.inputs, scalars),
                (windows.iter().map(Option::as_deref), has_target),
                &mut room,
            )?;
            self.engine.run(kernel, &operands.inputs, operands.target, (&mut results, &mut self.spare.borrow_mut()))?;
            operands.counts().fold(0, weigh)
        };

        self.windows = room;
        scalars.clear();
        let mut results = results.drain(..);
        step.outputs.iter().try_for_each(|&place| self.set(place, results.next(), scalars))?;
        self.work =
            self.arrays(&step.outputs).map(|array| array.layout().count()).fold(self.work.saturating_add(work), weigh);
        Ok(())
    }

    fn send(&mut self, step: &Step, present: &[bool], scalars: &[Scalar]) {
        let (mut passed, mut scalars) = (std::mem::take(&mut self.passed), scalars.iter());
        passed.clear();
        passed.extend(step.spread(present).map(|place| match place? {
            Place::Scalar(_) => scalars.next().copied().map(Datum::scalar),
            place => self.datum(place),
        }));
        self.passed = passed;
    }

    fn receive(&mut self, step: &Step, scalars: &mut Scalars) -> Result<()> {
        let mut passed = std::mem::take(&mut self.passed);
        scalars.clear();
        let mut data = passed.drain(..);
        step.outputs.iter().try_for_each(|&place| self.set(place, data.next().flatten(), scalars))?;
        drop(data);
        self.passed = passed;
        Ok(())
    }

    /// The code relies on each slot's dtype and rank, so this is the one way in for an array.
    #[inline]
    fn set(&mut self, place: Place, datum: Option<Datum>, scalars: &mut Scalars) -> Result<()> {
        match (place, datum) {
            (Place::Scalar(variable), None) => scalars.push(Scalar::from_i128(self.procedure.variables[variable], 0)),
            (Place::Scalar(variable), Some(datum))
                if let Some((value, _)) = datum.as_number()
                    && value.dtype() == self.procedure.variables[variable] =>
            {
                scalars.push(value)
            }
            (Place::Array(slot), None) => *self.slot(slot) = None,
            (Place::Object(object), datum) => {
                let place = self.object(object);
                self.objects[place] = datum;
            }
            (Place::Array(slot), Some(Datum::Array(array)))
                if (array.dtype(), array.shape().len()) == self.procedure.slots[slot] =>
            {
                if array.shape().iter().any(|&size| size > LONGEST_AXIS) {
                    bail!(Limit, "an axis of an array has more than 2**60 elements");
                }
                self.replace(slot, Some(array));
            }
            _ => bail!(Internal, "a step gives {place} a value of another type"),
        }
        Ok(())
    }
}
