//! Objects from outside the text, as the machine's values. Data becomes a parameter when it is first reached.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::foreign::{Elements, Foreign};
use super::machine::Machine;
use super::native::Mode;
use super::numbers::{Held, Numbers};
use super::read::{Data, ReadId, Reader, Role};
use super::sites::Site;
use super::value::{Closure, ListId, Value, integer};
use crate::base::error::{Result, Span, bail, error};
use crate::base::objects::{Key, Kind, Sequence};
use crate::base::sketch::{Answer, Container, Question, Sketch};
use crate::base::source::Source;
use crate::front::builder::{Arg, Builder, Dim, Expr};
use crate::front::parse::Parser;
use crate::front::parse::program::Program;
use crate::front::parse::{MAX_NESTING, MAX_SOURCE, too_deep};

/// A list that can grow while its items are borrowed.
pub(super) struct Chain<T>(OnceCell<Box<(T, Chain<T>)>>);

impl<T> Chain<T> {
    pub fn new() -> Self {
        Chain(OnceCell::new())
    }

    /// Adds an item after `end`, and moves that on.
    fn push<'p>(end: &mut &'p Self, item: T) -> &'p T {
        let (item, next) = &**end.0.get_or_init(|| Box::new((item, Chain::new())));
        *end = next;
        item
    }
}

pub(super) struct Outside<'p> {
    reader: &'p mut dyn Reader,
    texts: &'p Chain<Arc<str>>,
    programs: &'p Chain<Program<'p>>,
    /// In the order of their spans.
    pub parsed: Vec<(Source, Option<&'p Program<'p>>)>,
    values: HashMap<ReadId, Value<'p>>,
    /// The tuples that came from outside, by the address of their items, with those items to keep that address theirs.
    tuples: HashMap<*const Value<'p>, (ReadId, Value<'p>)>,
    lists: HashMap<ListId, ReadId>,
    /// The conditions on sizes that the kernel is specialised on, and whether each holds.
    pub conditions: Vec<(Span, bool)>,
    /// What each of the kernel's parameters stands for.
    pub params: Vec<ReadId>,
    /// The groups of foreign arrays whose elements are paired by their places. The first are those that are read plainly.
    aligned: Vec<Vec<ReadId>>,
    /// The program and the object of each of the host's defs that has been read.
    pub defs: Vec<(&'p Program<'p>, ReadId)>,
    /// What the host has said of its objects.
    pub questions: Vec<(Question, Answer)>,
    pub roles: HashMap<ReadId, Role>,
}

impl<'p> Outside<'p> {
    pub fn new(reader: &'p mut dyn Reader, texts: &'p Chain<Arc<str>>, programs: &'p Chain<Program<'p>>) -> Self {
        Outside {
            reader,
            texts,
            programs,
            parsed: Vec::new(),
            values: HashMap::new(),
            tuples: HashMap::new(),
            lists: HashMap::new(),
            conditions: Vec::new(),
            params: Vec::new(),
            aligned: vec![Vec::new()],
            defs: Vec::new(),
            questions: Vec::new(),
            roles: HashMap::new(),
        }
    }

    pub fn read_plainly(&mut self, array: ReadId) {
        if !self.aligned[0].contains(&array) {
            self.aligned[0].push(array);
        }
    }

    pub fn align(&mut self, arrays: &[ReadId]) {
        self.aligned[1..].iter().all(|group| group != arrays).then(|| self.aligned.push(arrays.into()));
    }

    /// The groups that each call must check, without those that are part of another.
    pub fn alignments(&self) -> Vec<Vec<ReadId>> {
        let is_within =
            |part: &[ReadId], all: &[ReadId]| part.len() < all.len() && part.iter().all(|id| all.contains(id));
        let is_needed = |group: &&Vec<_>| group.len() > 1 && !self.aligned.iter().any(|other| is_within(group, other));
        self.aligned.iter().filter(is_needed).cloned().collect()
    }

    /// The description of what is computed from `foreign`.
    pub fn derived(&mut self, foreign: &Foreign<'p>) -> &'p str {
        match foreign.elements {
            Elements::Outside(_) => self.keep(format!("a value computed from {}", foreign.description)),
            Elements::Computed(_) => foreign.description,
        }
    }

    /// The object that `value` is, unless the text has made it.
    fn object_of(&self, value: &Value<'p>) -> Option<ReadId> {
        match value {
            &Value::Array(array) => {
                self.values.iter().find(|(_, own)| own.as_array() == Some(array)).map(|(id, _)| *id)
            }
            Value::Tuple(items) => self.tuples.get(&items.as_ptr()).map(|tuple| tuple.0),
            Value::List(list) => self.lists.get(list).copied(),
            Value::Numbers(numbers) if let Held::Outside(id) = numbers.held => Some(id),
            Value::Foreign(foreign) if let Elements::Outside(id) = foreign.elements => Some(id),
            Value::Object(id, _) | Value::Derived(id, _) => Some(*id),
            Value::Collection(_) => self.values.iter().filter(|(_, own)| own.is_same(value)).map(|(id, _)| *id).min(),
            _ => None,
        }
    }

    pub fn kind(&self, id: ReadId) -> Option<&Kind> {
        self.reader.reads()[id].kind.as_ref()
    }

    pub fn ask(&mut self, question: Question) -> Result<Option<Answer>> {
        let answer = self.reader.ask(&question)?;
        let may_change = question.args.iter().any(|arg| arg.has(|part| matches!(part, Sketch::Argument(_))));
        if let Some(answer) =
            answer.clone().filter(|_| may_change && self.questions.iter().all(|known| known.0 != question))
        {
            self.questions.push((question, answer));
        }
        Ok(answer)
    }

    pub fn keep(&mut self, text: impl Into<Arc<str>>) -> &'p str {
        let kept: &'p Arc<str> = Chain::push(&mut self.texts, text.into());
        kept
    }

    /// The program of `source`, and whatever else `parse` gives.
    pub fn parse<T>(
        &mut self,
        source: &Source,
        parse: impl FnOnce(&mut Parser<'p>) -> Result<T>,
    ) -> Result<(&'p Program<'p>, T)> {
        let start = self.parsed.iter().map(|(source, _)| source.extent()).sum();
        if start > MAX_SOURCE {
            bail!(Limit, "the function and its helpers have more than 1 MiB of text");
        }
        self.parsed.push((source.clone(), None));
        let mut parser = Parser::starting_at(self.keep(source.text().clone()), start)?;
        parser.class = source.class().map_or("", |class| self.keep(class));
        parser.program.manner = source.manner().clone();
        let result = parse(&mut parser)?;
        let program = Chain::push(&mut self.programs, parser.into_program());
        if let Some(last) = self.parsed.last_mut() {
            last.1 = Some(program);
        }
        Ok((program, result))
    }

    /// The def whose text is `source`, and whose members are those of `read`.
    pub fn closure(&mut self, source: &Source, read: ReadId) -> Result<Closure<'p>> {
        let program = match self.parsed.iter().find(|(known, _)| known == source) {
            Some((_, Some(program))) => program,
            _ => {
                let program = self.parse(source, Parser::lone_def)?.0;
                self.defs.push((program, read));
                program
            }
        };
        Ok(Closure::new(program, &program.defs[program.defs.len() - 1], Some(read)))
    }

    pub fn is_same(&mut self, a: ReadId, b: ReadId) -> bool {
        self.reader.is_same(a, b)
    }

    fn data(&self, id: ReadId) -> Result<&Data> {
        self.reader.reads()[id]
            .data
            .as_ref()
            .ok_or_else(|| error!(Argument, "an object is of the kind `Data`, but has no input"))
    }

    fn declare(&mut self, builder: &Builder, id: ReadId, fixes_ones: bool) -> Result<Expr> {
        let (name, Data { dtype, is_weak, shape, value, pinned, .. }) = (&self.reader.reads()[id].name, self.data(id)?);
        // Two helpers may each have a global of this name.
        let mut name = name.clone();
        if builder.draft().graph.params.iter().any(|param| param.name == name) {
            name = format!("{name}#{id}");
        }
        let dim = |axis: usize| match pinned[axis] || (shape[axis] == 1 && fixes_ones) {
            true => Dim::Fixed(shape[axis]),
            false => Dim::Named(format!("{name}.shape[{axis}]")),
        };
        let param = builder.declare(&name, *dtype, &Vec::from_iter((0..shape.len()).map(dim)))?;
        let number = value.filter(|value| value.dtype().is_integer()).map(|value| value.to_i128() as i64);
        builder
            .draft()
            .example
            .get_or_insert_default()
            .push(shape.iter().map(|&size| size as i64).chain(number).collect());
        let param = param.weakened(*is_weak);
        self.params.push(id);
        Ok(param)
    }
}

impl<'p> Machine<'p> {
    pub fn outside(&mut self) -> Result<&mut Outside<'p>> {
        self.outside.as_mut().ok_or_else(|| error!(Internal, "a typed kernel reads nothing outside its text"))
    }

    pub fn object_of(&self, value: &Value<'p>) -> Option<ReadId> {
        self.outside.as_ref()?.object_of(value)
    }

    pub fn member(&mut self, owner: ReadId, key: Key) -> Result<Option<Value<'p>>> {
        let id = self.outside()?.reader.member(owner, key)?;
        self.object(id, 0)
    }

    /// The value of a read, if it found anything. It lies inside `depth` sequences.
    pub fn object(&mut self, id: ReadId, depth: usize) -> Result<Option<Value<'p>>> {
        let builder = self.builder.clone();
        let outside = self.outside()?;
        if let Some(value) = outside.values.get(&id) {
            return Ok(Some(value.clone()));
        }
        outside.roles.insert(id, Role::Used);
        let Some(kind) = outside.reader.reads()[id].kind.clone() else { return Ok(None) };
        let is_container = match &kind {
            Kind::Numbers { layers, .. } => layers.first() == Some(&Sequence::List),
            _ => matches!(kind, Kind::List(_) | Kind::Container(_)),
        };
        let value = match kind {
            _ if is_container && let Some(late) = self.outer_container(id, &kind)? => late,
            Kind::Container(container) => self.opaque(id, container.name())?,
            Kind::Data => self.outer_data(id)?,
            Kind::Int(value) => builder.int(value).into(),
            Kind::None => Value::none(),
            Kind::Ellipsis => Value::Data(Arg::Ellipsis),
            Kind::Str(text) => Value::Data(Arg::Str(text)),
            Kind::DType(dtype) => Value::Data(Arg::DType(dtype)),
            Kind::Tuple(len) | Kind::List(len) => self.outer_sequence(id, len, kind == Kind::List(len), depth)?,
            Kind::Numbers { layers, items } if !layers.is_empty() => {
                Value::Numbers(Rc::new(Numbers { layers, items, held: Held::Outside(id) }))
            }
            Kind::Numbers { .. } => bail!(Argument, "an object is of the kind `Numbers`, but has no layers"),
            Kind::Derived => match &self.items_of(id, 1, depth)?[..] {
                [Value::Data(Arg::Expr(number))] => Value::Derived(id, number.clone()),
                _ => bail!(Argument, "an object is of the kind `Derived`, but holds no number"),
            },
            Kind::Foreign(type_name) => self.foreign(id, &type_name, Vec::new())?,
            Kind::Series => self.foreign(id, "Series", vec![id])?,
            Kind::Slice => match &self.items_of(id, 3, depth)?[..] {
                [Value::Data(start), Value::Data(stop), Value::Data(step)] => {
                    Value::Data(Arg::slice(start.clone(), stop.clone(), step.clone()))
                }
                _ => bail!(Type, "a slice must be made of integers"),
            },
            Kind::Import(path) => {
                let path = Vec::from_iter(self.outside()?.keep(path).split('.'));
                self.import(&path, false)
            }
            Kind::Def(source) => Value::Def(Rc::new(self.outside()?.closure(&source, id)?)),
            Kind::Method => match &self.items_of(id, 2, depth)?[..] {
                [Value::Def(closure), receiver] => {
                    Value::Def(Rc::new(Closure { receiver: Some(receiver.clone()), ..Closure::clone(closure) }))
                }
                _ => self.opaque(id, "method")?,
            },
            Kind::Other(type_name) => self.opaque(id, &type_name)?,
        };
        let outside = self.outside()?;
        outside.roles.extend(
            is_container.then_some((id, if let Value::Collection(_) = value { Role::Late } else { Role::Items })),
        );
        outside.values.insert(id, value.clone());
        Ok(Some(value))
    }

    /// One of the caller's containers, if it is late.
    fn outer_container(&mut self, id: ReadId, kind: &Kind) -> Result<Option<Value<'p>>> {
        let (site, mut twin) = (Site::Outside(id), None);
        if !self.has_host() {
            return Ok(None);
        } else if self.sites.has_late_arguments() {
            // A change must show under every name that leads to it.
            let others = Vec::from_iter(self.outside()?.values.iter().map(|(&other, value)| (other, value.clone())));
            for (other, value) in others {
                if self.container(&value).is_some() && self.outside()?.is_same(id, other) {
                    twin = Some(value);
                }
            }
        }
        let is_long = matches!(*kind, Kind::List(len) if self.is_too_long(len as i64));
        match twin {
            Some(late @ Value::Collection(_)) => Ok(Some(late)),
            Some(early) if self.sites.is_late(site) => Err(self.want_late(&early, "cannot change")),
            _ if self.sites.is_late(site) && self.is_native() => self.late_argument(id).map(Some),
            _ if is_long || *kind == Kind::Container(Container::List) => {
                Err(self.want_site(Some(site), "this list is too long to be taken item by item"))
            }
            _ => {
                self.sites.suspects.extend(matches!(kind, Kind::Numbers { .. }).then_some(site));
                Ok(None)
            }
        }
    }

    fn outer_data(&mut self, id: ReadId) -> Result<Value<'p>> {
        let (builder, is_python, mode) = (self.builder.clone(), self.is_python, self.mode);
        let &Data { is_weak, is_array, value, ref pinned, .. } = self.outside()?.data(id)?;
        // In the language's own text, a tensor of rank 0 is a number.
        let (is_pinned, is_array) = (pinned[0], value.is_none() || (is_array && is_python));
        match value {
            Some(_) if is_array && !self.is_native() => return Err(self.outgrow()),
            Some(value) if is_pinned && !is_array => {
                let constant = if is_weak { builder.number(value) } else { builder.constant(value) };
                return if self.is_native() { self.lasting(&constant).map(Value::from) } else { Ok(constant.into()) };
            }
            _ => {}
        }
        let (signature, outside) = (self.signature.clone(), self.outside()?);
        let param = outside.declare(&signature, id, mode == Mode::Procedure)?;
        let name = outside.reader.reads()[id].name.clone();
        Ok(self.adopt_param(param, &name, is_array))
    }

    fn opaque(&mut self, id: ReadId, type_name: &str) -> Result<Value<'p>> {
        Ok(Value::Object(id, self.description(id, type_name)?))
    }

    fn foreign(&mut self, id: ReadId, type_name: &str, series: Vec<ReadId>) -> Result<Value<'p>> {
        let description = self.description(id, type_name)?;
        Ok(Value::Foreign(Rc::new(Foreign { elements: Elements::Outside(id), series, description })))
    }

    fn description(&mut self, id: ReadId, type_name: &str) -> Result<&'p str> {
        let outside = self.outside()?;
        Ok(outside.keep(format!("`{}`, of type `{type_name}`", outside.reader.reads()[id].name)))
    }

    pub fn outer_sequence(&mut self, id: ReadId, len: usize, is_list: bool, depth: usize) -> Result<Value<'p>> {
        let values = self.items_of(id, len, depth)?;
        let sequence = self.sequence(values, is_list)?;
        match &sequence {
            Value::List(list) => _ = self.outside()?.lists.insert(*list, id),
            tuple => _ = self.outside()?.tuples.insert(tuple.tuple_items().as_ptr(), (id, tuple.clone())),
        }
        Ok(sequence)
    }

    fn items_of(&mut self, owner: ReadId, len: usize, depth: usize) -> Result<Vec<Value<'p>>> {
        // This recurses, and a list may hold itself.
        if depth == MAX_NESTING / 10 {
            return Err(too_deep());
        }
        let item = |place| {
            let id = self.outside()?.reader.member(owner, Key::Item(place))?;
            self.object(id, depth + 1)?.ok_or_else(|| error!(Argument, "a sequence of {len} has no item {place}"))
        };
        (0..len).map(item).collect()
    }

    /// `object[key]`.
    pub fn object_item(&mut self, id: ReadId, description: &str, key: &Arg) -> Result<Value<'p>> {
        let found = match (key, integer(key).map(usize::try_from)) {
            (Arg::Str(text), _) => self.member(id, Key::Entry(text.clone()))?,
            (_, Some(Ok(place))) => self.member(id, Key::Item(place))?,
            _ => bail!(Type, "{description}, can be indexed only by a string or a constant that is not negative"),
        };
        let is_dict = self.outside()?.kind(id) == Some(&Kind::Container(Container::Dict));
        let missing = error!(Name as KeyError, "{description}, has no item {}", key.describe());
        found.ok_or(if is_dict { missing.certain() } else { missing })
    }

    /// `owner.name`, if `owner` came from outside and has it.
    pub fn object_attribute(&mut self, owner: &Value<'p>, name: &str) -> Result<Option<Value<'p>>> {
        let has_own = matches!(owner, Value::Object(..) | Value::Derived(..) | Value::Tuple(_));
        let id = match owner {
            Value::Def(closure) if closure.env.is_none() && !closure.program.is_prelude => closure.outside,
            _ => has_own.then(|| self.object_of(owner)).flatten(),
        };
        id.map_or(Ok(None), |id| self.member(id, Key::Attribute(name.into())))
    }
}
