//! Loops that stay loops: what they carry from one iteration to the next, found while the body is built once.
//!
//! A storage from outside is carried if the body writes it, and a name if the body assigns to it. If a name that the
//! body reads ends with another type than it began with, as `total = 0` does, what was built is right for the first
//! iteration alone, and the body is built again for the others.

use smallvec::smallvec;

use super::arrays::{Families, StorageId};
use super::hints::{Hint, Site};
use super::machine::Machine;
use super::program::{Action, Instruction};
use super::value::Value;
use crate::builder::{Arg, Body, Carry, Expr, common_dtype};
use crate::error::{Exception, Result, bail};
use crate::graph::Size;

/// A loop or a branch whose body is being built.
pub(super) struct Rolled<'p> {
    body: Body,
    site: Option<Site>,
    /// Whether it could be unrolled instead.
    has_fixed_count: bool,
    names: Vec<Name<'p>>,
    /// The names that are taken to keep their arrays.
    kept: Vec<(&'p str, usize)>,
    /// The storages from outside that it has used, each with its value before the loop and at the start of the body.
    storages: Vec<(StorageId, Expr, Expr)>,
    /// How many storages, accesses and lists there were before it.
    first_storage: StorageId,
    first_access: usize,
    pub first_list: usize,
}

/// A name that the body assigns to.
struct Name<'p> {
    name: &'p str,
    before: Option<Value<'p>>,
    /// What must be at least 1 for it to have had a value.
    provided: Option<Size>,
    /// If that is a number or a tensor: as it was written, as a node, and the families of its array.
    initial: Option<(Expr, Expr, Families)>,
    /// What it means in the body until it is assigned to.
    inside: Option<Value<'p>>,
    current: Option<Expr>,
    is_read: bool,
}

/// What becomes of a name.
enum Fate {
    Unchanged,
    Lost,
    /// It has this at the end of the body, provided that the size is at least 1, and if so starts as its `initial`.
    Carried {
        next: Expr,
        provided: Option<Size>,
        keeps_type: bool,
    },
}

impl Rolled<'_> {
    pub fn hint(&self) -> Option<Hint> {
        self.site.filter(|_| self.has_fixed_count).map(Hint::Unroll)
    }
}

impl<'p> Machine<'p> {
    /// Starts a body, whose index starts at `first` and may move down. Gives the index.
    pub fn open_rolled(
        &mut self,
        (first, is_reversed): (Size, bool),
        code: &'p [Instruction<'p>],
        of_loop: Option<(Site, &Size)>,
    ) -> Result<Size> {
        self.outgrow()?;
        self.budget.work(code.len())?;
        let mut assigned = Vec::from_iter(code.iter().filter_map(|instruction| match &instruction.action {
            Action::Store(name) => Some((&**name, false)),
            Action::StoreBack(name) => Some((&**name, true)),
            _ => None,
        }));
        assigned.sort_unstable();
        assigned.dedup_by_key(|assigned| assigned.0);
        let (site, mut names, mut kept) = (of_loop.map(|own| own.0), Vec::new(), Vec::new());
        for (name, is_in_place) in assigned {
            if self.reads_plainly()
                && let Some(foreign @ Value::Foreign(_)) = self.variables().get(name).cloned()
            {
                let array = self.plain(foreign, "a loop")?;
                self.variables().insert(name, array);
            }
            let before = self.variables().get(name).cloned();
            let (value, provided) = self.unwrapped(before.clone());
            let keeps = || site.is_some_and(|site| self.hints.borrow().taken.contains(&Hint::Keeps(site, name.into())));
            match &value {
                Some(Value::Array(array)) if is_in_place || keeps() => kept.push((name, *array)),
                Some(Value::List(_)) if is_in_place => {}
                _ => {
                    let initial = value.as_ref().and_then(|value| self.as_node(value));
                    names.push(Name { name, before, provided, initial, inside: value, current: None, is_read: false });
                }
            }
        }
        let body = self.builder.open_loop(first, is_reversed)?;
        let (index, depth) = (body.index.clone(), self.rolled.len());
        self.rolled.push(Rolled {
            body,
            site,
            has_fixed_count: of_loop.is_some_and(|own| own.1.as_const().is_some()),
            names: Vec::new(),
            kept,
            storages: Vec::new(),
            first_storage: self.arrays.storages.len(),
            first_access: self.arrays.accesses.len(),
            first_list: self.lists.len(),
        });
        for (slot, name) in names.iter_mut().enumerate().filter(|(_, name)| name.before.is_some()) {
            if let Some((_, node, families)) = &name.initial {
                let current = self.builder.unknown_like(node);
                name.inside = Some(self.holding(current.clone(), families.clone()));
                name.current = Some(current);
            }
            self.variables().insert(name.name, Value::Carried(depth, slot));
        }
        self.rolled[depth].names = names;
        Ok(index)
    }

    /// What a variable holds, and what must be at least 1 for it to; without counting that as a use.
    fn unwrapped(&self, value: Option<Value<'p>>) -> (Option<Value<'p>>, Option<Size>) {
        match value {
            Some(Value::Carried(depth, slot)) => {
                let name = &self.rolled[depth].names[slot];
                (name.inside.clone(), name.provided.clone())
            }
            Some(Value::Provided(provided)) => (Some(provided.1.clone()), Some(provided.0.clone())),
            value => (value, None),
        }
    }

    /// The value that a variable stands for.
    pub fn resolve(&mut self, name: &str, variable: Value<'p>) -> Result<Value<'p>> {
        if self.is_native() {
            return self.resolve_natively(name, variable);
        }
        self.mark_read(&variable);
        let (value, provided) = self.unwrapped(Some(variable));
        if let Some(count) = provided {
            let problem = format!(
                "`{name}` has no value, or one of another type, unless the loop or branch that assigns it has run"
            );
            self.builder.demand(Size::ONE, count, Exception::NameError, &problem)?;
        }
        match value {
            Some(Value::Lost(site)) => {
                self.hints.borrow_mut().found = site.map(Hint::Unroll);
                bail!(
                    Type as NotImplementedError,
                    "`{name}` cannot be used after the loop or branch that assigns it, which passes on only numbers, and \
                     tensors whose shape does not depend on its index"
                )
            }
            value => value.unwrap_or(Value::Data(Arg::None)).present(),
        }
    }

    fn mark_read(&mut self, variable: &Value<'p>) {
        let mut variable = variable.clone();
        while let Value::Carried(depth, slot) = variable {
            let name = &mut self.rolled[depth].names[slot];
            name.is_read = true;
            variable = name.before.clone().unwrap_or(Value::Data(Arg::None));
        }
    }

    /// A number or a tensor as it is, as a node, and the families of its array.
    fn as_node(&mut self, value: &Value<'p>) -> Option<(Expr, Expr, Families)> {
        let (x, families) = match value {
            Value::Array(array) => (self.peek(*array).ok()?, self.arrays.families_of(*array).clone()),
            Value::Data(Arg::Expr(x)) => (x.clone(), smallvec![]),
            Value::Foreign(_) => {
                return self.plain(value.clone(), "a loop").ok().and_then(|array| self.as_node(&array));
            }
            _ => return None,
        };
        let node = self.builder.strong(&x).ok()?.weakened(x.is_weak());
        Some((x, node, families))
    }

    fn holding(&mut self, x: Expr, families: Families) -> Value<'p> {
        if x.rank() == 0 { Value::Data(x.into()) } else { Value::Array(self.new_array(x, families)) }
    }

    /// Gives a storage from outside the open loops a value of each loop's own, since the loop may write it later.
    pub fn bring_into_loops(&mut self, storage: StorageId) {
        for depth in self.arrays.storages[storage].depth..self.rolled.len() {
            let before = self.arrays.storages[storage].value.clone();
            let current = self.builder.unknown_like(&before);
            self.rolled[depth].storages.push((storage, before, current.clone()));
            self.arrays.replace(storage, current, depth + 1);
        }
    }

    /// Ends the innermost body, which has `count` iterations left. Says whether it serves for all of them; if not, it
    /// has been made to run for one. A branch has no `may_peel`.
    pub fn close_rolled(&mut self, count: Size, may_peel: Option<bool>) -> Result<bool> {
        let depth = self.rolled.len() - 1;
        let (mut fates, mut ends) = (Vec::new(), Vec::new());
        for slot in 0..self.rolled[depth].names.len() {
            let (fate, families) = self.fate(depth, slot)?;
            fates.push(fate);
            ends.push(families);
        }
        let reaches = self.reaches(depth, &ends);
        self.check_sharing(depth, &ends, &reaches)?;
        let changes = |(name, fate): &(&Name<'_>, &Fate)| {
            name.is_read && matches!(fate, Fate::Lost | Fate::Carried { keeps_type: false, .. })
        };
        let changed = self.rolled[depth].names.iter().zip(&fates).find(changes).filter(|_| may_peel.is_some());
        if let Some((Name { name, .. }, _)) =
            changed.filter(|changed| may_peel == Some(false) || matches!(changed.1, Fate::Lost))
        {
            bail!(
                Type as NotImplementedError,
                "a loop can carry `{name}` only as a number or a tensor of one dtype and shape"
            );
        }
        let (is_stable, mut count) = (changed.is_none(), count);
        if !is_stable {
            count = count.smaller(&Size::ONE);
            // With no iteration, Python would leave the first type. A function without types gets another kernel then.
            if self.is_in_first_iteration() && count.as_const().is_none() && self.builder.decide(&count) == Some(false)
            {
                bail!(Type, "the type of what a loop leaves depends on whether it runs");
            }
        }
        self.builder.close_loop();
        let Some(rolled) = self.rolled.pop() else { return Ok(true) };
        self.finish_rolled(
            rolled,
            count,
            fates.into_iter().zip(ends).zip(reaches).map(|((fate, end), reach)| (fate, [end, reach])),
        )?;
        Ok(is_stable)
    }

    /// What becomes of a name, and the families of the array that it ends with.
    fn fate(&mut self, depth: usize, slot: usize) -> Result<(Fate, Families)> {
        let name = self.rolled[depth].names[slot].name;
        let after = self.variables().get(name).cloned();
        let own = &self.rolled[depth].names[slot];
        let (is_read, stage) = (own.is_read, self.builder.draft().current_stage());
        let (value, mut provided) = match &after {
            None => return Ok((Fate::Unchanged, smallvec![])),
            Some(Value::Carried(at, _)) if *at == depth && own.current.is_none() => {
                return Ok((Fate::Unchanged, smallvec![]));
            }
            _ => self.unwrapped(after.clone()),
        };
        if let Some(count) = provided.take_if(|count| is_read || self.builder.draft().stage_of(count) >= stage) {
            if !is_read {
                return Ok((Fate::Lost, smallvec![]));
            }
            self.builder.demand(
                Size::ONE,
                count,
                Exception::NameError,
                &format!("`{name}` has no value for the next iteration"),
            )?;
        }
        let Some((written, mut next, families)) = value.and_then(|value| self.as_node(&value)) else {
            return Ok((Fate::Lost, smallvec![]));
        };
        let mut keeps_type = false;
        if let Some(current) = self.rolled[depth].names[slot].current.clone() {
            if next.is_weak()
                && current.rank() == 0
                && common_dtype(&[current.clone(), next.clone()]) == current.element()
            {
                next = self.builder.cast(&written, current.element())?.weakened(current.is_weak());
            }
            keeps_type = current.is_weak() == next.is_weak()
                && if is_read {
                    self.builder.keeps_type(&current, &next)
                } else {
                    (current.element(), current.sizes()) == (next.element(), next.sizes())
                };
        }
        let is_fixed = keeps_type || next.sizes().iter().all(|size| self.builder.draft().stage_of(size) < stage);
        Ok((if is_fixed { Fate::Carried { next, provided, keeps_type } } else { Fate::Lost }, families))
    }

    fn family_inside(&self, name: &Name<'p>) -> Option<StorageId> {
        name.current
            .as_ref()
            .and(name.inside.as_ref())
            .and_then(Value::as_array)
            .map(|array| self.arrays.storage_of(array))
    }

    /// For each name, the families from outside whose memory it may have at the end of some iteration.
    fn reaches(&self, depth: usize, ends: &[Families]) -> Vec<Families> {
        let Rolled { names, first_storage, .. } = &self.rolled[depth];
        let reach = |slot: usize| {
            let (mut found, mut seen, mut pending) = (Families::new(), vec![slot], vec![slot]);
            while let Some(slot) = pending.pop() {
                for &family in &ends[slot] {
                    let carried = names
                        .iter()
                        .position(|name| family >= *first_storage && self.family_inside(name) == Some(family));
                    if let Some(other) = carried.filter(|other| !seen.contains(other)) {
                        seen.push(other);
                        pending.push(other);
                    } else if (family < *first_storage || self.arrays.storages[family].param.is_some())
                        && !found.contains(&family)
                    {
                        found.push(family);
                    }
                }
            }
            found
        };
        (0..names.len()).map(reach).collect()
    }

    /// The body took each name's array to share memory with no other. Fails where that matters, and may be wrong.
    fn check_sharing(&mut self, depth: usize, ends: &[Families], reaches: &[Families]) -> Result<()> {
        let (rolled, arrays) = (&self.rolled[depth], &self.arrays);
        let mut accesses = arrays.accesses[rolled.first_access..].to_vec();
        accesses.sort_unstable();
        accesses.dedup();
        let meet = |a: &[StorageId], b: &[StorageId]| a.iter().any(|family| b.contains(family));
        let of = |storage: StorageId| &arrays.storages[storage].families;
        let read = rolled.names.iter().enumerate().filter(|(_, name)| name.is_read);
        let carried = Vec::from_iter(read.filter_map(|(slot, name)| Some((slot, self.family_inside(name)?))));
        self.budget.work(accesses.len() * (1 + carried.len()) + carried.len().pow(2))?;
        let is_written =
            |family: StorageId| accesses.iter().any(|&(storage, is_write)| is_write && of(storage).contains(&family));
        let owns = Families::from_iter(carried.iter().map(|own| own.1));
        let is_any_written = owns.iter().any(|&own| is_written(own));
        let conflicts = |&&(slot, own): &&(usize, StorageId)| {
            let outer =
                Families::from_iter(of(own).iter().chain(&reaches[slot]).copied().filter(|&family| family != own));
            let is_written = is_written(own);
            let is_clash = |&(storage, is_write): &(StorageId, bool)| {
                (is_written || is_write) && meet(of(storage), &outer) && !meet(of(storage), &owns)
            };
            let shares = |&(other, family): &(usize, StorageId)| {
                other != slot && (meet(of(own), of(family)) || meet(&ends[slot], &ends[other]))
            };
            (is_written && outer.iter().any(|&family| arrays.storages[family].param.is_some()))
                || accesses.iter().any(is_clash)
                || (is_any_written && carried.iter().any(shares))
        };
        // A branch runs once, so a write that matters has already made the other array an error to use.
        let conflict = carried.iter().find(conflicts).filter(|_| rolled.site.is_some()).map(|own| &rolled.names[own.0]);
        let holds = |name: &str| self.unwrapped(self.local(name).cloned()).0.as_ref().and_then(Value::as_array);
        let name = match (conflict, rolled.kept.iter().find(|kept| holds(kept.0) != Some(kept.1))) {
            (_, Some((name, _))) => name,
            (Some(Name { name, inside, .. }), _) => {
                let keeps = rolled.site.filter(|_| holds(name) == inside.as_ref().and_then(Value::as_array));
                self.hints.borrow_mut().found = keeps.map(|site| Hint::Keeps(site, (*name).into()));
                name
            }
            (None, None) => return Ok(()),
        };
        bail!(
            Type as NotImplementedError,
            "the array that `{name}` takes into the next iteration may share memory with one that the loop assigns to; \
             give it a `.copy()`, or write `{name}[...] = `"
        )
    }

    /// Adds the loop, and gives its results to the storages and names. Each name comes with the families of its last
    /// array, and those that it reaches.
    fn finish_rolled(
        &mut self,
        rolled: Rolled<'p>,
        count: Size,
        fates: impl Iterator<Item = (Fate, [Families; 2])>,
    ) -> Result<()> {
        let (builder, depth, site) =
            (self.builder.clone(), self.rolled.len(), rolled.site.filter(|_| rolled.has_fixed_count));
        let may_not_run = !(&count - &Size::ONE).is_never_negative();
        let (mut carries, mut written, mut assigned) = (Vec::new(), Vec::new(), Vec::new());
        for (storage, before, current) in rolled.storages {
            let next = self.arrays.storages[storage].value.clone();
            if next.is_node(&current) {
                builder.settle(&current, &before)?;
                self.arrays.replace(storage, before, depth);
            } else {
                written.push(storage);
                carries.push(Carry { initial: before, current: Some(current), next });
            }
        }
        for (name, (fate, [end, reach])) in rolled.names.into_iter().zip(fates) {
            let is_carried = matches!(fate, Fate::Carried { keeps_type: true, .. });
            if let (Some(current), Some((_, node, _)), false) = (&name.current, &name.initial, is_carried) {
                builder.settle(current, node)?;
            }
            let Fate::Carried { next, provided, keeps_type } = fate else {
                match (fate, name.before) {
                    (Fate::Lost, _) => self.variables().insert(name.name, Value::Lost(site)),
                    (_, Some(before)) => self.variables().insert(name.name, before),
                    (_, None) => None,
                };
                continue;
            };
            let (mut families, shape) = (Families::from_iter(end.into_iter().chain(reach)), Arg::from(next.shape()?));
            let filled =
                |x: &Expr| builder.call_op("broadcast_to", &[builder.cast(x, next.element())?.into(), shape.clone()]);
            let initial = match name.initial {
                Some((_, node, outer)) if keeps_type => {
                    families.extend(outer.into_iter().filter(|_| may_not_run));
                    Some(node)
                }
                Some((x, ..)) if x.is_weak() && common_dtype(&[x.clone(), next.clone()]) == next.element() => {
                    filled(&x).ok()
                }
                _ => None,
            };
            let ran = match (&initial, &name.before) {
                (Some(_), Some(before)) => {
                    if may_not_run {
                        self.mark_read(before);
                    }
                    name.provided.map(|earlier| &earlier + &count)
                }
                _ => Some(count.clone()),
            };
            families.sort_unstable();
            families.dedup();
            let provided = ran
                .into_iter()
                .chain(provided)
                .reduce(|a, b| a.smaller(&b))
                .map(|size| builder.draft().abbreviate(size));
            assigned.push((name.name, next.is_weak(), families, provided));
            let initial = initial.map_or_else(|| filled(&builder.int(0)), Ok)?;
            carries.push(Carry { initial, current: name.current.filter(|_| keeps_type), next });
        }
        let mut results = builder.loop_results(&rolled.body, count, &carries)?.into_iter();
        written
            .into_iter()
            .zip(results.by_ref())
            .for_each(|(storage, result)| self.arrays.replace(storage, result, depth));
        for ((name, is_weak, families, provided), result) in assigned.into_iter().zip(results) {
            let value = self.holding(result.weakened(is_weak), families);
            let provided = provided.filter(|count| !(count - &Size::ONE).is_never_negative());
            self.variables()
                .insert(name, provided.map_or(value.clone(), |count| Value::Provided((count, value).into())));
        }
        if depth == 0 {
            self.arrays.accesses.clear();
        }
        Ok(())
    }
}
