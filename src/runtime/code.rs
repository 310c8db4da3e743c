//! A kernel's machine code: the likely variant of each strip from the start, and any other on first need.

use std::sync::{Mutex, PoisonError};

use super::matmul::{self, Multiply};
use crate::backend::{Entry, Imports, Isa, Listing, Module, Order, Variant};
use crate::error::{Result, error};
use crate::graph::Size;
use crate::lower::{Pass, Piece, Program, Stage, Strip};

pub(crate) struct Code {
    pub isa: Isa,
    imports: Imports,
    compiled: Mutex<Compiled>,
}

struct Compiled {
    /// For each strip.
    variants: Vec<Vec<(Variant, Entry)>>,
    modules: Vec<Module>,
}

impl Code {
    pub fn new(program: &Program, isa: Isa, imports: Imports, listing: Option<&mut Listing>) -> Result<Self> {
        let mut likely = vec![None; program.strips.len()];
        for stage in &program.stages {
            let Stage::Group(group) = stage else { continue };
            for (pass, piece) in group.passes.iter().flat_map(|pass| pass.pieces.iter().map(move |piece| (pass, piece)))
            {
                likely[piece.strip]
                    .get_or_insert_with(|| likely_variant(pass, piece, &program.strips[piece.strip], isa));
            }
        }
        let likely: Vec<Variant> = likely.into_iter().flatten().collect();
        let module = Module::new(isa, &Vec::from_iter(program.strips.iter().zip(&likely)), &imports, listing)?;
        let variants =
            likely.into_iter().zip(&module.entries).map(|(variant, &entry)| vec![(variant, entry)]).collect();
        Ok(Code { isa, imports, compiled: Mutex::new(Compiled { variants, modules: vec![module] }) })
    }

    /// The code that [`Code::new`] compiles, as text.
    pub fn listing(&self, program: &Program) -> Result<Listing> {
        let mut listing = Listing::default();
        Code::new(program, self.isa, self.imports.clone(), Some(&mut listing))?;
        Ok(listing)
    }

    pub(super) fn entry(&self, program: &Program, strip: usize, variant: &Variant) -> Result<Entry> {
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, entry)) = compiled.variants[strip].iter().find(|(known, _)| known == variant) {
            return Ok(*entry);
        }
        let module = Module::new(self.isa, &[(&program.strips[strip], variant)], &self.imports, None)?;
        let entry = module.entries[0];
        compiled.modules.push(module);
        compiled.variants[strip].push((variant.clone(), entry));
        Ok(entry)
    }

    pub(super) fn multiply(&self) -> Result<Multiply> {
        let address = self.imports.get(matmul::SYMBOL).ok_or_else(|| error!(Internal, "matmul was not imported"))?;
        // SAFETY: `register_symbols` has made sure that this name holds the runtime's own function.
        Ok(unsafe { std::mem::transmute::<*const (), Multiply>(std::ptr::with_exposed_provenance(*address)) })
    }
}

/// The variant for row-major arguments whose named sizes are large.
fn likely_variant(pass: &Pass, piece: &Piece, strip: &Strip, isa: Isa) -> Variant {
    let is_long = |axis: &usize| pass.space[*axis].as_const().is_none_or(|size| size >= isa.lanes(strip) as i64);
    let mut moving = (0..pass.space.len()).rev().filter(|&axis| pass.space[axis] != Size::ONE);
    let (last, next) = (moving.clone().next(), moving.clone().nth(1));
    let (run, folded_row) = match last {
        Some(last) if is_long(&last) => (Some(last), None),
        _ if strip.reduces() => (moving.find(is_long), None),
        _ => (last, next),
    };
    let along_run = !strip.reduces() || run.is_some_and(|run| pass.reduced.contains(run));
    let mut variant =
        Variant { order: if along_run { Order::AlongRun } else { Order::DownRows }, ..Variant::default() };
    for (operand, &is_fixed) in piece.operands.iter().zip(&strip.fixed) {
        let moves = run.into_iter().chain(folded_row).any(|axis| operand.index.axes().contains(axis));
        variant.classes.push(variant.class_of(operand.role, is_fixed, moves));
    }
    let last_index = |operand: usize| piece.operands[operand].index.0.last().and_then(|index| index.plain_axis());
    variant.find_contiguous(strip, |operand| folded_row.is_none() && run.is_some() && last_index(operand) == run);
    variant
}
