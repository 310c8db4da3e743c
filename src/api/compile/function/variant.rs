//! A function's kernel for one kind of call, and the search for the values that it must be specialised on.
//!
//! No op has to say that it needs a constant. The text is tried with every size and number open. If that fails and it
//! works with all of them pinned, they are let go again for as long as it still works.

use std::sync::atomic::AtomicU64;

use hashbrown::HashMap;

use super::Shared;
use super::objects::{Objects, Recorder};
use crate::api::compile::Kernel;
use crate::base::error::{Mistake, Result};
use crate::base::objects::{Key, Kind, Object, Returned};
use crate::base::sketch::{Answer, Question};
use crate::base::threads::{DefaultFloatMode, on_hosts_stack};
use crate::front::trace::{self, Read, ReadId, Role, SCOPE, Traced, Untraced};
use crate::ir::graph::{Graph, Orders, Shape, Size};
use crate::runtime::{self, Sizes};

pub(super) struct Variant {
    pub kernel: Kernel,
    pub identities: Vec<(ReadId, ReadId, bool)>,
    /// What it has been told about the caller's objects.
    pub questions: Vec<(Question, Answer)>,
    /// As it was written.
    pub graph: Graph,
    pub returned: Returned,
    /// The conditions on sizes that it is specialised on, in words.
    conditions: Vec<String>,
    /// The groups of foreign arrays whose elements it pairs by their places.
    pub aligned: Vec<Vec<ReadId>>,
    pub orders: Orders,
    pub may_fail: bool,
    /// The elements of all its values.
    pub work: Size,
    /// What each of the kernel's parameters stands for.
    pub params: Vec<ReadId>,
    pub reads: Vec<Read>,
    /// How many sizes and numbers are pinned.
    pub pins: usize,
    pub positional: usize,
    pub keywords: Vec<String>,
    pub versions: [u64; 3],
    pub last_use: AtomicU64,
}

/// Each takes two more runs of the text.
const MOST_MISTAKES: usize = 32;

/// A size or a number: a read, and a place among its `pinned`.
type Fact = (ReadId, usize);

struct Search<'s, 'c, O> {
    function: &'s Shared,
    keywords: &'s [String],
    recorder: Recorder<'s, 'c, O>,
    /// The errors that no pins cure, which the procedure is to raise at the call.
    mistakes: Vec<Mistake>,
}

impl Variant {
    #[cold]
    pub fn compile<O: Object>(function: &Shared, objects: &mut Objects<'_, O>) -> Result<Variant> {
        let _mode = DefaultFloatMode::enter();
        let (versions, positional) = (function.compiler.versions(), objects.args.len());
        let keywords = Vec::from_iter(objects.keywords.iter().map(|keyword| keyword.0.to_owned()));
        let mut search = Search {
            function,
            keywords: &keywords,
            mistakes: Vec::new(),
            recorder: Recorder::new(objects, &function.params)?,
        };
        let Traced { mut graph, params, returned, conditions, aligned, questions, roles } = search.run()?;
        let Recorder { mut reads, mut identities, .. } = search.recorder;
        for (id, read) in reads.iter_mut().enumerate() {
            read.role =
                roles.get(&id).copied().unwrap_or(if read.origin.is_some() { Role::Unused } else { Role::Used });
            read.data.take_if(|_| read.role == Role::Unused);
        }
        identities.retain(|&(a, b, _)| reads[a].role != Role::Unused && reads[b].role != Role::Unused);
        let pins = reads.iter().flat_map(|read| &read.data).flat_map(|data| &data.pinned).filter(|pin| **pin).count();
        let kernel = function.compiler.pipeline(graph.clone())?;
        // Sizes that this graph refuses lead to another variant, so nobody would read an excerpt.
        graph.source = None;
        let (orders, work, last_use) = (Orders::new(&graph), work(&graph), AtomicU64::new(0));
        Ok(Variant {
            may_fail: graph.may_fail(),
            kernel,
            identities,
            questions,
            graph,
            returned,
            conditions,
            aligned,
            orders,
            work,
            params,
            reads,
            pins,
            positional,
            keywords,
            versions,
            last_use,
        })
    }

    pub fn explain(&self) -> String {
        let facts =
            Vec::from_iter(self.reads[SCOPE + 1..].iter().flat_map(constants).chain(self.conditions.iter().cloned()))
                .join(", ");
        let facts = if facts.is_empty() { facts } else { format!("specialised on {facts}\n") };

        format!("{}\n{facts}{}", self.kernel.heading(), self.kernel.explain())
    }
}

impl<O: Object> Search<'_, '_, O> {
    fn run(&mut self) -> Result<Traced> {
        loop {
            self.recorder.pins_new = false;
            self.pin(&self.facts(), false);
            if let Ok(general) = self.attempt() {
                return Ok(general);
            }
            self.recorder.pins_new = true;
            self.pin(&self.facts(), true);
            // Its error is the one to report, since it has the call's own sizes in it.
            match self.attempt() {
                Ok(mut best) => {
                    self.relax(&self.facts(), &mut best);
                    return Ok(best);
                }
                Err(Untraced { mistake: Some(mistake), .. })
                    if self.mistakes.len() < MOST_MISTAKES && !self.mistakes.contains(&mistake) =>
                {
                    self.mistakes.push(mistake)
                }
                Err(Untraced { error, .. }) => return Err(error),
            }
        }
    }

    /// All of them, with those first that are the most likely to change.
    fn facts(&self) -> Vec<Fact> {
        let mut facts = Vec::new();
        for (id, data) in
            self.recorder.reads.iter().enumerate().filter_map(|(id, read)| Some((id, read.data.as_ref()?)))
        {
            let steadiness = |place: usize| data.shape.get(place).map_or(1, |&size| if size == 1 { 2 } else { 0 });
            facts.extend((0..data.pinned.len()).map(|place| (steadiness(place), (id, place))));
        }
        facts.sort_unstable();
        facts.into_iter().map(|(_, fact)| fact).collect()
    }

    /// Lets go of as many of `facts` as it can, by halves.
    fn relax(&mut self, facts: &[Fact], best: &mut Traced) {
        self.pin(facts, false);
        if let Ok(traced) = self.attempt() {
            *best = traced;
            return;
        }
        self.pin(facts, true);
        if facts.len() > 1 {
            let (first, second) = facts.split_at(facts.len() / 2);
            self.relax(first, best);
            self.relax(second, best);
        }
    }

    fn pin(&mut self, facts: &[Fact], is_pinned: bool) {
        for &(id, place) in facts {
            self.recorder.reads[id].data.iter_mut().for_each(|data| data.pinned[place] = is_pinned);
        }
    }

    /// The graph under the present pins, if it takes this call.
    fn attempt(&mut self) -> Result<Traced, Untraced> {
        let Shared { compiler, source, entry, .. } = self.function;
        let call = (self.recorder.objects.args.len(), self.keywords);
        let traced = trace::trace((source, *entry), call, &mut self.recorder, compiler.registries(), &self.mistakes)?;
        on_hosts_stack(|| self.recorder.objects.check_aligned(&traced.aligned))?;
        let inputs = traced.params.iter().filter_map(|&id| self.recorder.objects.get(id)?.input().copied());
        runtime::bind_inputs(&traced.graph, &Vec::from_iter(inputs), &[], &mut Sizes::new())?;
        Ok(traced)
    }
}

/// What a kernel takes for granted about a read, as in `axis = 1`.
fn constants(Read { name, kind, data, origin, role }: &Read) -> Vec<String> {
    let value = match (kind, data) {
        _ if *role == Role::Unused || matches!(origin, Some((_, Key::Callee))) => return Vec::new(),
        (_, Some(data)) => {
            let show = |place: usize| match data.value {
                Some(value) => format!("{name} = {value}"),
                None => format!("{name}.shape[{place}] = {}", data.shape[place]),
            };
            return (0..data.pinned.len()).filter(|&place| data.pinned[place]).map(show).collect();
        }
        (Some(Kind::Int(value)), _) => value.to_string(),
        (Some(Kind::None), _) => "None".into(),
        (Some(Kind::Ellipsis), _) => "...".into(),
        (Some(Kind::Str(text)), _) => format!("'{text}'"),
        (Some(Kind::DType(dtype)), _) => dtype.to_string(),
        _ => return Vec::new(),
    };
    vec![format!("{name} = {value}")]
}

fn work(graph: &Graph) -> Size {
    if !graph.is_straight() {
        return Size::Const(i64::MAX);
    }
    let mut counts = HashMap::<&Shape, i64>::new();
    graph.nodes.iter().for_each(|node| *counts.entry(&node.shape).or_default() += 1);
    let elements = counts.into_iter().map(|(shape, count)| &Size::product(shape) * &Size::Const(count));
    elements.fold(Size::ZERO, |total, elements| &total + &elements)
}
