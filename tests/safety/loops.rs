//! A host's function with control flow: its values on every instruction set, and that it stays inside its arrays.

use cinn_jit::host::{Key, Kind, Object, Source};
use cinn_jit::{Compiler, DType, ErrorKind, Input, Output, Result, Tensor};

use crate::support::{Pages, compilers, interpreter};

/// `f64`s that end at a guard page, or start at one if they run backwards.
struct Guarded {
    pages: Pages,
    offset: usize,
    len: usize,
    stride: isize,
}

impl Guarded {
    fn new(values: &[f64], stride: isize) -> Self {
        let mut pages = Pages::new(1);
        let reach = 8 * stride.unsigned_abs() * values.len().saturating_sub(1);
        let offset = if stride > 0 { pages.bytes().len() - 8 - reach } else { reach };
        let mut array = Guarded { pages, offset, len: values.len(), stride };
        for (index, value) in values.iter().enumerate() {
            array.element(index).copy_from_slice(&value.to_ne_bytes());
        }
        array
    }

    fn element(&mut self, index: usize) -> &mut [u8] {
        let start = self.offset.strict_add_signed(8 * self.stride * index as isize);
        &mut self.pages.bytes()[start..start + 8]
    }

    fn values(&mut self) -> Vec<f64> {
        (0..self.len).map(|index| f64::from_ne_bytes(self.element(index).try_into().unwrap())).collect()
    }
}

/// The least that a host needs: one def called `f`, which sees NumPy as `np` and Python's built-in names.
struct Value<'a> {
    kind: Kind,
    input: Option<Input<'a>>,
    array: Option<&'a Guarded>,
}

impl<'a> Value<'a> {
    fn of(kind: Kind) -> Self {
        Value { kind, input: None, array: None }
    }

    fn int(value: i64) -> Self {
        Value { input: Some(value.into()), ..Value::of(Kind::Data) }
    }

    fn array(array: &'a Guarded) -> Self {
        // SAFETY: the view only goes to the function.
        let view = unsafe { array.pages.view(DType::F64, array.offset, &[array.len], &[array.stride]) };
        Value { kind: Kind::Data, input: Some(view.into()), array: Some(array) }
    }
}

impl Object for Value<'_> {
    fn kind(&self) -> &Kind {
        &self.kind
    }

    fn input(&self) -> Option<&Input<'_>> {
        self.input.as_ref()
    }

    fn output(&self) -> Option<Output<'_>> {
        // SAFETY: as for the view.
        self.array.map(|x| unsafe { x.pages.output(DType::F64, x.offset, &[x.len], &[x.stride]) }.into())
    }

    fn is_same(&self, other: &Self) -> bool {
        matches!((&self.kind, &other.kind), (Kind::Def(_), Kind::Def(_)))
    }

    fn member(&self, key: &Key) -> Result<Option<Self>> {
        let (Kind::Def(_), Key::Name(name)) = (&self.kind, key) else { return Ok(None) };
        Ok(Some(Value::of(match &**name {
            "f" => self.kind.clone(),
            "np" => Kind::Import("numpy".into()),
            _ => Kind::Import(format!("builtins.{name}").into()),
        })))
    }
}

/// Gives `check` a way to call `f(x, k)`, for each instruction set and the interpreter, and for several strides.
fn everywhere(text: &str, check: impl Fn(&dyn Fn(&mut Vec<f64>, i64) -> Result<Vec<Tensor>>)) {
    let source = Source::new(text, "loops.py", 1);
    let scope = Value::of(Kind::Def(source.clone()));
    for function in compilers().chain([interpreter()]).map(|compiler: Compiler| compiler.host_function(&source)) {
        for stride in [1, -1, 3] {
            check(&|values, k| {
                let mut x = Guarded::new(values, stride);
                let results = function.bind(Some(&scope), &[Value::array(&x), Value::int(k)], &[], |call| {
                    assert!(call.procedure().is_some());
                    call.call()
                });
                *values = x.values();
                results?
            });
        }
    }
}

fn wave(len: usize) -> Vec<f64> {
    (0..len).map(|index| (index * 7 % 11) as f64 - 4.0).collect()
}

#[test]
fn a_shifted_index_wraps_or_fails_as_in_python() {
    let text = "def f(x, k):\n t = 0.0\n for i in range(len(x)):\n  t = t * 0.5 + x[i + k]\n return t";
    everywhere(text, |f| {
        for k in [0, -1, -4, -9] {
            let x = wave(9);
            let expected = (0..9).fold(0.0, |t, i: i64| t * 0.5 + x[(i + k).rem_euclid(9) as usize]);
            assert_eq!(f(&mut wave(9), k).unwrap()[0].as_slice::<f64>().unwrap(), [expected]);
        }
        for k in [1, -10, 1 << 61, i64::MIN] {
            assert_eq!(f(&mut wave(9), k).unwrap_err().kind(), ErrorKind::Index, "{k}");
        }
    });
}

#[test]
fn writes_before_a_bad_index_are_kept() {
    everywhere("def f(x, k):\n for i in range(k):\n  x[2 * i] = i", |f| {
        let mut x = vec![9.0; 5];
        assert_eq!(f(&mut x, 100).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(x, [0.0, 9.0, 1.0, 9.0, 2.0]);
    });
}

#[test]
fn rounds_in_vectors_stay_inside_their_array() {
    let text = "def f(x, k):
 for i in range(k):
  value, turns = x[i], 0
  while value > 0.0:
   value, turns = value - 1.5, turns + 1
  if turns != 2:
   x[i] = value * turns";
    let expected = |value: f64| match (value / 1.5).ceil().max(0.0) {
        2.0 => value,
        turns => (value - 1.5 * turns) * turns,
    };
    everywhere(text, |f| {
        for (len, rounds) in [(16, 16), (70, 70), (150, 149), (129, 200)] {
            let (mut x, mut wanted) = (wave(len), wave(len));
            wanted.iter_mut().take(rounds).for_each(|value| *value = expected(*value));
            assert_eq!(f(&mut x, rounds as i64).is_ok(), rounds <= len);
            assert_eq!(x, wanted);
        }
    });
}

#[test]
fn a_gather_in_vectors_checks_each_index() {
    let text = "def f(x, k):\n t = 0\n for i in range(len(x)):\n  if x[int(x[i]) * k] > 0.0:\n   t += i\n return t";
    everywhere(text, |f| {
        let x = wave(120);
        let wanted: i64 = (0..120).filter(|&i| x[(x[i as usize] as i64 * 19).rem_euclid(120) as usize] > 0.0).sum();
        assert_eq!(f(&mut wave(120), 19).unwrap()[0].as_slice::<i64>().unwrap(), [wanted]);
        for k in [20, -21, 1 << 40] {
            assert_eq!(f(&mut wave(120), k).unwrap_err().kind(), ErrorKind::Index, "{k}");
        }
    });
}

#[test]
fn an_insertion_sort_sorts() {
    let text = "def f(x, k):
 for i in range(1, len(x)):
  item, j = x[i], i
  while j > 0 and x[j - 1] > item:
   x[j] = x[j - 1]
   j -= 1
  x[j] = item";
    everywhere(text, |f| {
        for len in [0, 1, 2, 40] {
            let (mut x, mut expected) = (wave(len), wave(len));
            expected.sort_by(f64::total_cmp);
            f(&mut x, 0).unwrap();
            assert_eq!(x, expected);
        }
    });
}

#[test]
fn array_statements_run_inside_a_while() {
    let text = "def f(x, k):
 steps = 0
 while np.abs(x).max() > k:
  x[1:] = x[:-1] // 2
  x[0] = 0
  steps += 1
 return steps";
    everywhere(text, |f| {
        let mut x = vec![64.0, 8.0, 40.0, 0.0, 0.0, 0.0, 0.0];
        assert_eq!(f(&mut x, 10).unwrap()[0].as_slice::<i64>().unwrap(), [3]);
        assert_eq!(x, [0.0, 0.0, 0.0, 8.0, 1.0, 5.0, 0.0]);
    });
}

#[test]
fn recursion_ends_with_a_value_or_an_error() {
    everywhere("def f(x, k):\n return 1 if k == 0 else int(k) * f(x, k - 1)", |f| {
        assert_eq!(f(&mut wave(1), 20).unwrap()[0].as_slice::<i64>().unwrap(), [(1..=20).product::<i64>()]);
        assert!(f(&mut wave(1), 21).unwrap_err().message().contains("does not fit i64"));
        assert!(f(&mut wave(1), -1).unwrap_err().message().contains("recursion"));
    });
}
