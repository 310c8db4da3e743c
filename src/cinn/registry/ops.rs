//! The op registry, and its typed attribute tables.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use hashbrown::HashMap;

use super::operator::{Text, ValueType};
use super::{Operator, Registry};
use crate::base::error::{Result, bail, error};
use crate::ir::graph::OpPatternKind;

/// The ops that kernels may use, by name or alias.
///
/// Built-in ops apply each other by name, so a new body for `astype` or `multiply` also serves `matmul` and `var`. If it
/// gives another dtype or shape than they need, compiling fails and names it.
#[derive(Debug)]
pub struct OpRegistry {
    ops: Registry<Operator>,
    /// Registrations hold this lock from their checks to their last write, so that one that fails changes nothing.
    types: Mutex<AttributeTypes>,
    /// Makes the ops that are left out until a name is missed or the whole table is needed, which saves a process time
    /// at its start.
    later: fn() -> Vec<Operator>,
    completion: Once,
    registrations: AtomicU64,
}

/// The type that the first use of each attribute fixed.
#[derive(Debug)]
struct AttributeTypes(HashMap<Text, ValueType>);

impl AttributeTypes {
    fn check(&self, attribute: &str, used: ValueType) -> Result<()> {
        match self.0.get(attribute) {
            Some(fixed) if fixed.id != used.id => {
                bail!(Type, "the attribute `{attribute}` holds a `{}`, not a `{}`", fixed.name, used.name)
            }
            _ => Ok(()),
        }
    }
}

impl OpRegistry {
    /// A registry with no ops, not even the built-in ones.
    pub fn new() -> Self {
        let pattern = (Operator::PATTERN.into(), ValueType::of::<OpPatternKind>());
        OpRegistry {
            ops: Registry::new(),
            types: Mutex::new(AttributeTypes([pattern].into())),
            later: Vec::new,
            completion: Once::new(),
            registrations: AtomicU64::new(0),
        }
    }

    /// A registry of ops whose names all differ.
    pub(crate) fn of(first: impl IntoIterator<Item = Operator>, later: fn() -> Vec<Operator>) -> Self {
        let registry = OpRegistry { later, ..OpRegistry::new() };
        registry.add_distinct(first);
        registry
    }

    fn add_distinct(&self, ops: impl IntoIterator<Item = Operator>) {
        ops.into_iter().try_for_each(|op| self.add(op).map(drop)).expect("the built-in names are distinct");
    }

    fn complete(&self) -> &Registry<Operator> {
        self.completion.call_once(|| self.add_distinct((self.later)()));
        &self.ops
    }

    /// Adds an op. If its name is taken, what it has set extends that op instead.
    ///
    /// An attribute of another type than at its first use is an error, and so is an alias that names another op.
    pub fn register(&self, op: Operator) -> Result<Arc<Operator>> {
        if self.complete().find(op.name()).is_some_and(|old| old.is_step) {
            bail!(Name, "`{}` is a step of the built-in ops; choose another name", op.name());
        }
        self.add(op).inspect(|_| _ = self.registrations.fetch_add(1, Ordering::Release))
    }

    fn add(&self, op: Operator) -> Result<Arc<Operator>> {
        // Declared before the guard, so that the replaced attributes are dropped after the lock is released.
        let old;
        let mut types = self.types();
        old = self.ops.find(op.name());
        let index = old.as_ref().map_or_else(|| self.ops.len(), |old| old.index());
        for attribute in &op.attributes {
            types.check(&attribute.name, attribute.value_type)?;
        }
        for alias in op.aliases() {
            if let Some(other) = self.ops.find(alias).filter(|other| other.index() != index) {
                bail!(Name, "`{alias}` cannot be an alias of `{}`: it already names `{}`", op.name(), other.name());
            }
        }
        types.0.extend(op.attributes.iter().map(|attribute| (attribute.name.clone(), attribute.value_type)));
        let new = Arc::new(match &old {
            Some(old) => Operator::clone(old).extended(op),
            None => op.at(index),
        });
        let published = self.ops.publish(new.name(), old.as_ref(), &new);
        debug_assert!(published, "the lock keeps other writers out");
        new.aliases().try_for_each(|alias| self.ops.add_alias(new.name(), alias))?;
        Ok(new)
    }

    /// The op of this name or alias.
    pub fn find(&self, name: &str) -> Option<Arc<Operator>> {
        self.find_with_steps(name).filter(|op| !op.is_step)
    }

    pub(crate) fn find_with_steps(&self, name: &str) -> Option<Arc<Operator>> {
        self.ops.find(name).or_else(|| self.complete().find(name))
    }

    /// The op of this name or alias, or an error.
    pub fn get(&self, name: &str) -> Result<Arc<Operator>> {
        self.find(name).ok_or_else(|| error!(Name, "no op is called `{name}`"))
    }

    /// The table of one attribute. The first use of a name, here or in a registration, fixes its type.
    pub fn attrs<T: Any + Clone + Send + Sync>(&self, attribute: &str) -> Result<OpValueType<'_, T>> {
        let (mut types, attribute) = (self.types(), Text::from(attribute.to_owned()));
        types.check(&attribute, ValueType::of::<T>())?;
        types.0.insert(attribute.clone(), ValueType::of::<T>());
        Ok(OpValueType { registry: self, attribute, values: PhantomData })
    }

    /// The ops, in registration order.
    pub fn list(&self) -> Vec<Arc<Operator>> {
        self.complete().list().into_iter().filter(|op| !op.is_step).collect()
    }

    /// Every name and alias, sorted.
    pub fn list_all_names(&self) -> Vec<String> {
        self.complete().list_all_names().into_iter().filter(|name| self.find(name).is_some()).collect()
    }

    /// Changes at every registration.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.registrations.load(Ordering::Acquire)
    }

    fn types(&self) -> MutexGuard<'_, AttributeTypes> {
        self.types.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for OpRegistry {
    fn default() -> Self {
        Self::new()
    }
}

/// One attribute of every op in a registry, as it stands at each read. Ops are given by name or alias.
#[derive(Debug)]
pub struct OpValueType<'a, T> {
    registry: &'a OpRegistry,
    attribute: Text,
    values: PhantomData<fn() -> T>,
}

impl<T: Any + Clone> OpValueType<'_, T> {
    /// The op's value, if it has set one.
    pub fn find(&self, op: &str) -> Option<T> {
        self.registry.find(op)?.attr(&self.attribute).cloned()
    }

    /// The op's value, or an error.
    pub fn get(&self, op: &str) -> Result<T> {
        let value = self.registry.get(op)?.attr(&self.attribute).cloned();
        value.ok_or_else(|| error!(Name, "the op `{op}` has no attribute `{}`", self.attribute))
    }

    /// The op's value, or `default`.
    pub fn get_or(&self, op: &str, default: T) -> T {
        self.find(op).unwrap_or(default)
    }

    /// One more than the highest index of an op that has set this attribute.
    pub fn size(&self) -> usize {
        let ops = self.registry.list();
        ops.iter().rfind(|op| op.attr::<T>(&self.attribute).is_some()).map_or(0, |last| last.index() + 1)
    }
}

/// Registers an op, or extends it, with a chain of [`Operator`]'s setters. Without a registry, it uses the global one.
///
/// ```
/// use cinn_jit::{OpPatternKind, OpRegistry, register_op};
///
/// let ops = OpRegistry::new();
/// register_op!(ops, "cube", describe("x * x * x"), set_pattern(OpPatternKind::ElementWise), set_attr("Flops", 2u32))?;
/// assert_eq!(ops.attrs::<u32>("Flops")?.get("cube")?, 2);
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[macro_export]
macro_rules! register_op {
    ($name:literal $(, $setter:ident($($argument:expr),* $(,)?))* $(,)?) => {
        $crate::register_op!($crate::OpRegistry::global(), $name $(, $setter($($argument),*))*)
    };
    ($registry:expr, $name:expr $(, $setter:ident($($argument:expr),* $(,)?))* $(,)?) => {
        $registry.register($crate::Operator::new($name)$(.$setter($($argument),*))*)
    };
}
