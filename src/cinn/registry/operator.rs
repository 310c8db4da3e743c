//! One op's entry.

use std::any::{Any, TypeId, type_name};
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::ir::graph::OpPatternKind;

/// Text that is usually a literal, which costs no allocation.
pub(super) type Text = Cow<'static, str>;

/// An op's name, description and typed attributes.
///
/// Build one with the setters, and hand it to [`OpRegistry::register`](super::OpRegistry::register). What the
/// registry gives back is a snapshot, which later registrations do not change.
#[derive(Clone)]
pub struct Operator {
    name: Text,
    index: usize,
    /// Whether it is there only for built-in ops to apply.
    pub(super) is_step: bool,
    // `None` until set, so that a second registration extends the op without resetting it.
    description: Option<Text>,
    num_inputs: Option<usize>,
    num_outputs: Option<usize>,
    support_level: Option<u32>,
    aliases: Vec<Text>,
    pub(super) attributes: Vec<Attribute>,
}

#[derive(Clone)]
pub(super) struct Attribute {
    pub name: Text,
    pub value_type: ValueType,
    value: Arc<dyn Any + Send + Sync>,
}

/// The Rust type of an attribute.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueType {
    pub id: TypeId,
    pub name: &'static str,
}

impl ValueType {
    pub fn of<T: Any>() -> Self {
        ValueType { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

impl Operator {
    /// The attribute that holds an op's [`OpPatternKind`].
    pub const PATTERN: &'static str = "OpPattern";

    /// An op with one input, one output, support level 10 and no attributes.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Operator {
            name: name.into(),
            index: 0,
            is_step: false,
            description: None,
            num_inputs: None,
            num_outputs: None,
            support_level: None,
            aliases: Vec::new(),
            attributes: Vec::new(),
        }
    }

    /// One of the crate's own ops. A name that starts with an underscore makes it a step of the others.
    pub(crate) fn built_in(name: Cow<'static, str>) -> Self {
        Operator { is_step: name.starts_with('_'), ..Operator::new(name) }
    }

    /// Sets the description.
    #[must_use]
    pub fn describe(self, description: impl Into<Cow<'static, str>>) -> Self {
        Operator { description: Some(description.into()), ..self }
    }

    /// Sets the number of inputs.
    #[must_use]
    pub fn set_num_inputs(self, count: usize) -> Self {
        Operator { num_inputs: Some(count), ..self }
    }

    /// Sets the number of outputs.
    #[must_use]
    pub fn set_num_outputs(self, count: usize) -> Self {
        Operator { num_outputs: Some(count), ..self }
    }

    /// Sets the support level.
    #[must_use]
    pub fn set_support_level(self, level: u32) -> Self {
        Operator { support_level: Some(level), ..self }
    }

    /// Adds another name.
    #[must_use]
    pub fn add_alias(mut self, alias: impl Into<Cow<'static, str>>) -> Self {
        let alias = alias.into();
        if alias != self.name && !self.aliases.contains(&alias) {
            self.aliases.push(alias);
        }
        self
    }

    /// Sets an attribute. The last write wins.
    #[must_use]
    pub fn set_attr<T: Any + Send + Sync>(self, name: impl Into<Cow<'static, str>>, value: T) -> Self {
        self.with(Attribute { name: name.into(), value_type: ValueType::of::<T>(), value: Arc::new(value) })
    }

    /// Sets the attribute [`Operator::PATTERN`].
    #[must_use]
    pub fn set_pattern(self, kind: OpPatternKind) -> Self {
        self.set_attr(Operator::PATTERN, kind)
    }

    /// The name that it was first registered under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its place in its registry, from 0 in registration order.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The description, or an empty string.
    pub fn description(&self) -> &str {
        self.description.as_deref().unwrap_or_default()
    }

    /// The number of inputs.
    pub fn num_inputs(&self) -> usize {
        self.num_inputs.unwrap_or(1)
    }

    /// The number of outputs.
    pub fn num_outputs(&self) -> usize {
        self.num_outputs.unwrap_or(1)
    }

    /// The support level.
    pub fn support_level(&self) -> u32 {
        self.support_level.unwrap_or(10)
    }

    /// Its other names.
    pub fn aliases(&self) -> impl ExactSizeIterator<Item = &str> {
        self.aliases.iter().map(|alias| &**alias)
    }

    /// An attribute, if this op has set it and it is a `T`.
    pub fn attr<T: Any>(&self, name: &str) -> Option<&T> {
        self.attributes.iter().find(|attribute| attribute.name == name)?.value.downcast_ref()
    }

    /// The attribute [`Operator::PATTERN`].
    pub fn pattern(&self) -> Option<OpPatternKind> {
        self.attr(Operator::PATTERN).copied()
    }

    pub(super) fn at(self, index: usize) -> Self {
        Operator { index, ..self }
    }

    /// This op, overwritten with whatever `later` has set.
    pub(super) fn extended(self, later: Operator) -> Self {
        let merged = Operator {
            description: later.description.or(self.description),
            num_inputs: later.num_inputs.or(self.num_inputs),
            num_outputs: later.num_outputs.or(self.num_outputs),
            support_level: later.support_level.or(self.support_level),
            ..self
        };
        let merged = later.aliases.into_iter().fold(merged, Operator::add_alias);
        later.attributes.into_iter().fold(merged, Operator::with)
    }

    fn with(mut self, attribute: Attribute) -> Self {
        self.attributes.retain(|held| held.name != attribute.name);
        self.attributes.push(attribute);
        self
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attributes: Vec<_> = self.attributes.iter().map(|attribute| &attribute.name).collect();
        let mut fields = f.debug_struct("Operator");
        fields.field("name", &self.name).field("aliases", &self.aliases).field("attributes", &attributes);
        fields.finish_non_exhaustive()
    }
}
