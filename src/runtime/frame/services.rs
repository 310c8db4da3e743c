//! The functions that a procedure's machine code calls back.
//!
//! `cinn_step` serves any request. Each of the others is for one common kind, and leaves what it cannot do to that.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::native::Session;
use super::objects::Errand;
use super::words::Words;
use crate::backend::Request;

/// It does what the code asks, and says whether that has failed.
///
/// # Safety
/// `session` is what `MachineCode::routine` has passed, and `words` is the code's own room of `Exchange::words`.
type Service = unsafe extern "C" fn(session: *mut u8, words: *mut u64, request: u64) -> u32;

pub(crate) const STEP_SYMBOL: (&str, Service) = ("cinn_step", serve);

unsafe extern "C" fn serve(session: *mut u8, words: *mut u64, request: u64) -> u32 {
    // SAFETY: as for any `Service`.
    let (session, words) = unsafe { open(session, words) };
    match catch_unwind(AssertUnwindSafe(|| session.serve(Request::decode(request), &words))) {
        Ok(Ok(())) => 0,
        failure => {
            session.outcome = failure;
            1
        }
    }
}

#[inline(always)]
unsafe fn open<'s, 'f>(session: *mut u8, words: *mut u64) -> (&'s mut Session<'s, 'f>, Words) {
    // SAFETY: as for any `Service`.
    let session = unsafe { &mut *session.cast::<Session<'s, 'f>>() };
    // SAFETY: as above.
    let words = unsafe { Words::new(words, &session.code.exchange) };
    (session, words)
}

/// Each service, by its name. Its body gives `None` if it has done nothing.
macro_rules! services {
    ($($name:ident: $quickly:expr,)+) => {
        /// The address of a service that is not among the registered symbols.
        pub(super) fn find(name: &str) -> Option<usize> {
            $(unsafe extern "C" fn $name(session: *mut u8, words: *mut u64, request: u64) -> u32 {
                let quickly = || {
                    // SAFETY: as for any `Service`.
                    let (session, words) = unsafe { open(session, words) };
                    ($quickly)(session, Request::subject(request), &words)
                };
                // SAFETY: as above.
                if let Ok(Some(())) = catch_unwind(quickly) { 0 } else { unsafe { serve(session, words, request) } }
            })+
            match name {
                $(stringify!($name) => Some(($name as *const ()).expose_provenance()),)+
                _ => None,
            }
        }
    };
}

macro_rules! errands {
    ($($errand:ident: $name:ident,)+) => {
        services! {
            cinn_offer: Session::take_again,
            $($name: |session: &mut Session<'_, '_>, step, words| session.take_shortcut(Errand::$errand, step, words),)+
        }

        pub(super) fn symbol_of(errand: Errand) -> &'static str {
            match errand {
                $(Errand::$errand => stringify!($name),)+
            }
        }
    };
}

pub(super) const OFFER_SYMBOL: &str = "cinn_offer";

errands! {
    Len: cinn_len,
    Item: cinn_item,
    SetItem: cinn_set_item,
    Append: cinn_append,
    Pop: cinn_pop,
    Value: cinn_value,
    SetValue: cinn_set_value,
    Contains: cinn_contains,
    Add: cinn_add,
    HostOfNone: cinn_host_of_none,
    HostOfOne: cinn_host_of_one,
    HostOfTwo: cinn_host_of_two,
}
