//! The one error type, and the source spans that it points at.

use std::borrow::Cow;
use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::base::source::Source;

const MOST_CALLERS: usize = 12;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that react differently to different failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not in the kernel language.
    Syntax,
    /// Dtypes, shapes or an op's arguments do not fit together.
    Type,
    /// A name is unknown, taken, or holds something else.
    Name,
    /// A documented limit was passed, or memory could not be allocated.
    Limit,
    /// A compile option is unknown or cannot be honoured.
    Option,
    /// The arguments of a call do not fit the kernel.
    Argument,
    /// An index held in a tensor was out of range.
    Index,
    /// A host kernel failed or panicked.
    Host,
    /// A fault in this crate or in Cranelift.
    Internal,
}

/// What Python or NumPy raises for a mistake. The names are theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]

pub(crate) enum Exception {
    ArithmeticError,
    AssertionError,
    AttributeError,
    AxisError,
    IndexError,
    KeyError,
    MemoryError,
    NameError,
    /// Python or NumPy would do it, and the language does not.
    NotImplementedError,
    OverflowError,
    RecursionError,
    RuntimeError,
    StopIteration,
    SyntaxError,
    TypeError,
    UnboundLocalError,
    ValueError,
    ZeroDivisionError,
}

impl Exception {
    /// The one that a `raise` names. Any other class of exception is a `RuntimeError`.
    pub fn named(name: &str) -> Self {
        use Exception::*;
        let all = [
            &[ArithmeticError, AssertionError, AttributeError, AxisError, IndexError, KeyError][..],
            &[MemoryError, NameError, NotImplementedError, OverflowError, RecursionError, StopIteration],
            &[SyntaxError, TypeError, UnboundLocalError, ValueError, ZeroDivisionError],
        ];
        all.concat().into_iter().find(|known| format!("{known:?}") == name).unwrap_or(RuntimeError)
    }

    /// Whether an `except` that names this class catches it.
    pub fn is_a(self, class: &str) -> bool {
        use Exception::*;
        match class {
            "Exception" | "BaseException" => true,
            "ArithmeticError" => matches!(self, ArithmeticError | OverflowError | ZeroDivisionError),
            "IndexError" => matches!(self, IndexError | AxisError),
            "LookupError" => matches!(self, IndexError | AxisError | KeyError),
            "NameError" => matches!(self, NameError | UnboundLocalError),
            "RuntimeError" => matches!(self, RuntimeError | NotImplementedError | RecursionError),
            "ValueError" => matches!(self, ValueError | AxisError),
            _ => format!("{self:?}") == class,
        }
    }
}

/// An error that Python may raise as well: where, and what.
pub(crate) type Mistake = (Span, Exception);

/// A range of bytes in a kernel's sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
    /// Which inlined call it is in, from 1 on.
    pub call: u32,
}

impl Span {
    /// From here on, offsets are in texts that the user has never seen.
    pub const FIRST_HIDDEN: u32 = 1 << 30;
    pub const NOWHERE: Span = Span::new(u32::MAX, u32::MAX);

    pub const fn new(start: u32, end: u32) -> Self {
        Span { start, end, call: 0 }
    }

    /// The number of its line.
    pub fn line_in(self, sources: &[Source]) -> Option<usize> {
        self.place_in(sources).map(|place| place.1)
    }

    /// All of the line that it starts in.
    pub fn whole_line(self, sources: &[Source]) -> Option<&str> {
        let (source, start) = self.start_in(sources)?;
        let (_, _, [before, after]) = self.place_in(sources)?;
        let start = source.text().floor_char_boundary(start);
        source.text().get(start - before.len()..start + after.len())
    }

    /// The text that it marks.
    pub fn text(self, sources: &[Source]) -> &str {
        let Some((source, start)) = self.start_in(sources) else { return "" };
        source.text().get(start..start + (self.end - self.start) as usize).unwrap_or_default()
    }

    /// Its source, and its start within that.
    fn start_in(self, sources: &[Source]) -> Option<(&Source, usize)> {
        let mut start = self.start as usize;
        let holds = |source: &&Source| start.checked_sub(source.extent()).map(|rest| start = rest).is_none();
        let source = sources.iter().find(holds)?;
        Some((source, start))
    }

    /// Its source and its line, and the text of that line before its start and from there on.
    fn place_in(self, sources: &[Source]) -> Option<(&Source, usize, [&str; 2])> {
        let ((source, start), ends) = (self.start_in(sources)?, ['\n', '\r']);
        let (before, after) = source.text().split_at(source.text().floor_char_boundary(start));
        let before = before.strip_prefix('\u{feff}').unwrap_or(before);
        let line = source.first_line() + before.matches(ends).count() - before.matches("\r\n").count();
        Some((source, line, [before.rsplit(ends).next()?, after.split(ends).next()?]))
    }
}

/// A failure, whose `Display` says what happened, where, and what to do about it.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.excerpt.as_ref().unwrap_or(&.0.message))]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    exception: Exception,
    message: String,
    span: Option<Span>,
    excerpt: Option<String>,
    /// Whether Python is known to raise it too, whatever the kernel is specialised on. Only then may `except` catch it.
    is_certain: bool,
}

impl Error {
    /// An error with this message, for example from a host kernel or an expansion.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let exception = match kind {
            ErrorKind::Syntax => Exception::SyntaxError,
            ErrorKind::Type => Exception::TypeError,
            ErrorKind::Name => Exception::NameError,
            ErrorKind::Limit | ErrorKind::Option | ErrorKind::Argument => Exception::ValueError,
            ErrorKind::Index => Exception::IndexError,
            ErrorKind::Host | ErrorKind::Internal => Exception::RuntimeError,
        };
        Self(Box::new(Details {
            kind,
            exception,
            message: message.into(),
            span: None,
            excerpt: None,
            is_certain: false,
        }))
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message alone, without the source line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The name of the exception that Python or NumPy raises for the same mistake, such as `ValueError`. It is
    /// `NotImplementedError` for what they allow and the language leaves out.
    #[doc(hidden)]
    pub fn python_exception(&self) -> String {
        format!("{:?}", self.0.exception)
    }

    pub(crate) fn raising(mut self, exception: Exception) -> Self {
        self.0.exception = exception;
        self
    }

    /// Present unless it is about what the language or the machine can do.
    pub(crate) fn mistake(&self) -> Option<Mistake> {
        use Exception::{MemoryError, NotImplementedError, RuntimeError, SyntaxError};
        let is_ours = matches!(self.0.exception, MemoryError | NotImplementedError | RuntimeError | SyntaxError)
            || (self.0.kind, self.0.exception) == (ErrorKind::Limit, Exception::ValueError);
        self.0.span.filter(|_| !is_ours).map(|span| (Span { call: 0, ..span }, self.0.exception))
    }

    pub(crate) fn exception(&self) -> Exception {
        self.0.exception
    }

    pub(crate) fn certain(mut self) -> Self {
        self.0.is_certain = true;
        self
    }

    pub(crate) fn is_certain(&self) -> bool {
        self.0.is_certain
    }

    pub(crate) fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// Adds to what `Display` shows.
    pub(crate) fn followed_by(mut self, text: &str) -> Self {
        self.0.excerpt = Some(format!("{self}\n{text}"));
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Points at `span`, unless the error already has a more precise place.
    pub(crate) fn at(mut self, span: impl Into<Option<Span>>) -> Self {
        self.0.span = self.0.span.or(span.into().filter(|span| span.start < Span::FIRST_HIDDEN));
        self
    }

    pub(crate) fn without_place(mut self) -> Self {
        (self.0.span, self.0.excerpt) = (None, None);
        self
    }

    /// The same mistake as seen from outside `place`, which is in another text than the kernel's.
    pub(crate) fn within(self, place: &str) -> Self {
        let message = format!("in {place}: {}", self.0.message);
        self.reworded(message)
    }

    /// The same mistake in other words, and at no place yet.
    pub(crate) fn reworded(mut self, message: String) -> Self {
        self.0.message = message;
        self.without_place()
    }

    /// Adds `LINE:COLUMN` and the line itself to what `Display` shows.
    pub(crate) fn in_source(mut self, sources: &[Source]) -> Self {
        if let (Some(span), None) = (self.0.span, &self.0.excerpt) {
            let callers = std::iter::successors(Some(span), |span| sources.first()?.caller_of(*span)).skip(1);
            let chain =
                callers.take(MOST_CALLERS).map(|caller| format!("\n{}", excerpt("in this call", sources, caller)));
            self.0.excerpt = Some(excerpt(&self.0.message, sources, span) + &String::from_iter(chain));
        }
        self
    }

    /// Describes a caught panic.
    pub(crate) fn from_panic(kind: ErrorKind, who: &str, payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::new(kind, format!("{who} panicked: {}", text.unwrap_or("no message")))
    }
}

impl fmt::Debug for Error {
    /// Keeps the layout of the excerpt, since this is what `unwrap` and `main` print.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.0.kind)
    }
}

/// `LINE:COLUMN: message`, above the line that `span` starts in. It stays under 2,000 characters, apart from
/// the name of the source's file, which comes first if there is one.
pub(crate) fn excerpt(message: &str, sources: &[Source], span: Span) -> String {
    let Some((source, line, [before, after])) = span.place_in(sources) else { return message.into() };
    let column = 1 + before.chars().count();

    let (before, after) = (shorten(before, 0, 100), shorten(after, 100, 0));
    let marked = after.floor_char_boundary(span.end.saturating_sub(span.start) as usize);
    let annotation = AnnotationKind::Primary.span(before.len()..before.len() + marked);
    // A tab would be drawn four wide, and a form feed as a symbol.
    let text = format!("{before}{after}\n").replace(['\t', '\u{c}'], " ");
    let snippet = Snippet::source(text).line_start(line).annotation(annotation);
    let drawn = Renderer::plain().term_width(1000).render(&[Group::with_level(Level::ERROR).element(snippet)]);
    let file = source.file().map_or(String::new(), |file| format!("{file}:"));
    format!("{file}{line}:{column}: {}\n{}", shorten(message, 700, 300), drawn.trim_end())
}

/// Such as "1 input" or "2 inputs".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `head` and last `tail` bytes of `text`, or all of it if that leaves nothing out.
pub(crate) fn shorten(text: &str, head: usize, tail: usize) -> Cow<'_, str> {
    if text.len() <= head + tail + 3 {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(head), text.ceil_char_boundary(text.len() - tail));
    format!("{}...{}", &text[..head], &text[tail..]).into()
}

/// Builds an [`Error`] of the named kind from a format string. `Type as ValueError` also sets its [`Exception`].
macro_rules! error {
    ($kind:ident as $exception:ident, $($format:tt)+) => {
        $crate::base::error::error!($kind, $($format)+).raising($crate::base::error::Exception::$exception)
    };
    ($kind:ident, $($format:tt)+) => {
        $crate::base::error::Error::new($crate::base::error::ErrorKind::$kind, format!($($format)+))
    };
}

/// Returns an [`Error`] of the named kind.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::base::error::error!($($error)+))
    };
}

pub(crate) use {bail, error};
