//! What the text has learnt about the world outside it: its arguments, and what it has reached from them and its scope.

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::base::objects::{Key, Kind};
use crate::base::sketch::{Answer, Question};
use crate::base::tensor::{DType, Scalar};

/// A place in a list of reads. The scope is first, then come the arguments, and a member comes after its owner.
pub(crate) type ReadId = usize;

pub(crate) const SCOPE: ReadId = 0;

/// A read's place among the call's objects, which do not count the scope.
pub(super) fn place_of(id: ReadId) -> usize {
    id - SCOPE - 1
}

pub(super) fn read_at(place: usize) -> ReadId {
    SCOPE + 1 + place
}

/// One object, as it was found.
pub(crate) struct Read {
    /// The owner of a member, and its key.
    pub origin: Option<(ReadId, Key)>,
    /// As in `params.weights[0]`.
    pub name: String,
    /// `None` if there was no such member.
    pub kind: Option<Kind>,
    pub data: Option<Data>,
    pub role: Role,
}

/// What the kernel has made of a read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Only an attempt that came to nothing has made it.
    Unused,
    Used,
    /// It is a container whose items are taken one by one.
    Items,
    /// It is a container that the call takes whole. A question then says what must stay the same.
    Late,
}

pub(crate) struct Data {
    pub dtype: DType,
    pub is_weak: bool,
    /// False for a number.
    pub is_array: bool,
    pub shape: SmallVec<[usize; 4]>,
    /// Present for rank 0.
    pub value: Option<Scalar>,
    /// For the size of each axis, or else for the value: whether the text may take it as a constant.
    pub pinned: SmallVec<[bool; 8]>,
}

/// Gives the same answer whenever it is asked the same.
pub(crate) trait Reader {
    fn member(&mut self, owner: ReadId, key: Key) -> Result<ReadId>;

    /// Whether both are one object.
    fn is_same(&mut self, a: ReadId, b: ReadId) -> bool;

    fn ask(&mut self, question: &Question) -> Result<Option<Answer>>;

    fn reads(&self) -> &[Read];
}
