//! The objects of one call: noting what the text reads of them, and comparing that with an earlier call.

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::variant::Variant;
use crate::base::arguments::{Found, Input};
use crate::base::error::{Result, bail};
use crate::base::objects::{Key, Object};
use crate::base::sketch::{Answer, Question};
use crate::base::threads::on_hosts_stack;
use crate::front::trace::{Data, Read, ReadId, Reader, Role, SCOPE};

/// Each costs every call some time, and a function that calls itself would read without end.
const MOST_READS: usize = 4096;

/// The object of each read.
pub(super) struct Objects<'c, O> {
    scope: Option<&'c O>,
    pub args: &'c [O],
    pub keywords: &'c [(&'c str, O)],
    members: SmallVec<[Option<O>; 4]>,
}

impl<'c, O: Object> Objects<'c, O> {
    #[inline]
    pub fn new(scope: Option<&'c O>, args: &'c [O], keywords: &'c [(&'c str, O)]) -> Self {
        Objects { scope, args, keywords, members: SmallVec::new() }
    }

    pub fn get(&self, id: ReadId) -> Option<&O> {
        let Some(place) = id.checked_sub(SCOPE + 1) else { return self.scope };
        let Some(place) = place.checked_sub(self.args.len()) else { return self.args.get(place) };
        match place.checked_sub(self.keywords.len()) {
            None => Some(&self.keywords[place].1),
            Some(place) => self.members.get(place)?.as_ref(),
        }
    }

    fn fetch(&mut self, owner: ReadId, key: &Key) -> Result<()> {
        let member = match self.get(owner) {
            Some(owner) => owner.member(key)?,
            None => None,
        };
        self.members.push(member);
        Ok(())
    }

    #[inline]
    pub fn check_aligned(&self, groups: &[Vec<ReadId>]) -> Result<()> {
        groups
            .iter()
            .try_for_each(|group| O::check_aligned(&Vec::from_iter(group.iter().filter_map(|&id| self.get(id)))))
    }

    /// Reads what `variant` did, and says whether all is as it was then.
    pub fn replay(&mut self, variant: &Variant) -> Result<bool> {
        let keywords = self.keywords.iter().map(|keyword| keyword.0);
        if self.args.len() != variant.positional || !keywords.eq(&variant.keywords) {
            return Ok(false);
        }
        self.members.clear();
        for (id, read) in variant.reads.iter().enumerate().skip(SCOPE + 1) {
            if read.role == Role::Unused {
                self.members.push(None);
                continue;
            } else if let Some((owner, key)) = &read.origin {
                self.fetch(*owner, key)?;
            }
            let object = self.get(id);
            let is_same = match (&read.data, object.and_then(O::input)) {
                (Some(data), Some(input)) => {
                    fits(data, input)? && (data.value.is_none() || object.is_some_and(O::is_array) == data.is_array)
                }
                (None, None) if read.role == Role::Late => object.is_some(),
                (None, None) => object.map(O::kind) == read.kind.as_ref(),
                _ => false,
            };
            if !is_same {
                return Ok(false);
            }
        }
        for (question, answer) in &variant.questions {
            if self.answer(question)?.as_ref() != Some(answer) {
                return Ok(false);
            }
        }
        Ok(variant.identities.iter().all(|&(a, b, is_same)| self.is_same(a, b) == is_same))
    }

    fn answer(&self, question: &Question) -> Result<Option<Answer>> {
        O::answer(question, &|place| self.get(SCOPE + 1 + place))
    }

    fn is_same(&self, a: ReadId, b: ReadId) -> bool {
        self.get(a).zip(self.get(b)).is_some_and(|(a, b)| a.is_same(b))
    }
}

#[inline]
fn fits(data: &Data, input: &Input<'_>) -> Result<bool> {
    let Found { dtype, shape, .. } = input.resolve(&[])?;
    if dtype != data.dtype || shape.len() != data.shape.len() || input.is_weak() != data.is_weak {
        return Ok(false);
    }
    if shape.is_empty() {
        return Ok(!data.pinned[0] || input.view(&[])?.get(&[]) == data.value);
    }
    Ok(shape.iter().zip(&data.shape).zip(&data.pinned).all(|((size, known), pinned)| !pinned || size == known))
}

/// Takes note of what a compile reads.
pub(super) struct Recorder<'o, 'c, O> {
    pub objects: &'o mut Objects<'c, O>,
    pub reads: Vec<Read>,
    /// Whether the data that is read next is pinned.
    pub pins_new: bool,
    /// Pairs of reads, and whether they are one object.
    pub identities: Vec<(ReadId, ReadId, bool)>,
    places: HashMap<(ReadId, Key), ReadId>,
    answers: HashMap<Question, Option<Answer>>,
}

impl<'o, 'c, O: Object> Recorder<'o, 'c, O> {
    /// Starts with the scope and the arguments, which take the names of `params`.
    pub fn new(objects: &'o mut Objects<'c, O>, params: &[String]) -> Result<Self> {
        objects.members.clear();
        let positional = |place| params.get(place).cloned().unwrap_or_else(|| format!("argument {place}"));
        let keywords = objects.keywords.iter().map(|keyword| keyword.0.to_owned());
        let names = [String::new()].into_iter().chain((0..objects.args.len()).map(positional)).chain(keywords);
        let mut recorder = Recorder {
            objects,
            reads: Vec::new(),
            pins_new: false,
            identities: Vec::new(),
            places: HashMap::new(),
            answers: HashMap::new(),
        };
        for name in names {
            recorder.note(None, name)?;
        }
        Ok(recorder)
    }

    fn note(&mut self, origin: Option<(ReadId, Key)>, name: String) -> Result<()> {
        let object = self.objects.get(self.reads.len());
        let data = object.and_then(O::input).map(|input| {
            let view = input.view(&[])?;
            let (shape, pinned) = (view.shape().into(), smallvec![self.pins_new; view.shape().len().max(1)]);
            Ok::<_, crate::Error>(Data {
                dtype: view.dtype(),
                is_weak: input.is_weak(),
                is_array: !view.shape().is_empty() || object.is_some_and(O::is_array),
                shape,
                value: view.get(&[]),
                pinned,
            })
        });
        self.reads.push(Read {
            origin,
            name,
            kind: object.map(O::kind).cloned(),
            data: data.transpose()?,
            role: Role::Used,
        });
        Ok(())
    }
}

impl<O: Object> Reader for Recorder<'_, '_, O> {
    fn member(&mut self, owner: ReadId, key: Key) -> Result<ReadId> {
        let (origin, id) = ((owner, key), self.reads.len());
        if let Some(&known) = self.places.get(&origin) {
            return Ok(known);
        }
        let prefix = &self.reads[owner].name;
        let name = match &origin.1 {
            Key::Name(name) | Key::Function(name) | Key::Default(name) | Key::Import(name) => name.to_string(),
            Key::Attribute(name) => format!("{prefix}.{name}"),
            Key::Item(place) => format!("{prefix}[{place}]"),
            Key::Entry(text) => format!("{prefix}['{text}']"),
            Key::Length => format!("len({prefix})"),
            Key::Array(..) | Key::Callee => prefix.clone(),
        };
        if id >= MOST_READS {
            bail!(Limit, "with `{name}`, this uses more than 4,096 values; make an array of a long list");
        }
        on_hosts_stack(|| self.objects.fetch(owner, &origin.1))?;
        self.note(Some(origin.clone()), name).inspect_err(|_| _ = self.objects.members.pop())?;
        self.places.insert(origin, id);
        Ok(id)
    }

    fn is_same(&mut self, a: ReadId, b: ReadId) -> bool {
        let fact = (a, b, self.objects.is_same(a, b));
        if !self.identities.contains(&fact) {
            self.identities.push(fact);
        }
        fact.2
    }

    fn ask(&mut self, question: &Question) -> Result<Option<Answer>> {
        if !self.answers.contains_key(question) {
            self.answers.insert(question.clone(), on_hosts_stack(|| self.objects.answer(question))?);
        }
        Ok(self.answers[question].clone())
    }

    fn reads(&self) -> &[Read] {
        &self.reads
    }
}
