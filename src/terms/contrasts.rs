//! Which of a term's categories lose their first level, so that no term repeats an earlier one.
//!
//! A category spans the constant and its contrasts. So a term spans a piece for each subset of its
//! categories, and keeps the pieces that are new. This is the rule of patsy and of formulaic. It
//! gives R's columns wherever those have full rank.

use std::collections::{BTreeSet, HashSet};

/// How a variable enters a block of a term's columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Coded {
    Absent,
    /// Numbers, or a category without its reference level.
    Reduced,
    Full,
}

/// A variable, as far as its span goes.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub name: &'a str,
    pub is_category: bool,
    pub has_constant: bool,
}

/// The pieces that the terms so far span.
#[derive(Default)]
pub struct Spanned<'a>(HashSet<BTreeSet<(&'a str, bool)>>);

impl<'a> Spanned<'a> {
    /// Adds a term. Returns its blocks, each with an entry for every variable.
    pub fn add(&mut self, variables: &[Span<'a>]) -> Vec<Vec<Coded>> {
        let mut pieces = vec![Vec::new()];
        for variable in variables {
            let choices = &[Coded::Reduced, Coded::Absent][..=usize::from(variable.has_constant)];
            let longer =
                |piece: Vec<_>| choices.iter().map(move |&own| [&piece[..], &[own]].concat());
            pieces = pieces.into_iter().flat_map(longer).collect();
        }
        pieces.retain(|piece| {
            let present = variables.iter().zip(piece).filter(|(_, own)| **own != Coded::Absent);
            self.0.insert(present.map(|(own, _)| (own.name, own.is_category)).collect())
        });
        merged(pieces)
    }
}

/// A category's contrasts, and the same block without it, are that category in full.
fn merged(mut blocks: Vec<Vec<Coded>>) -> Vec<Vec<Coded>> {
    blocks.sort_by_key(|block| block.iter().filter(|&&own| own != Coded::Absent).count());
    let mut kept: Vec<Vec<Coded>> = Vec::new();
    for mut block in blocks {
        let partner =
            |(place, earlier): (usize, &Vec<Coded>)| Some((place, sole_addition(earlier, &block)?));
        if let Some((place, variable)) = kept.iter().enumerate().find_map(partner) {
            block[variable] = Coded::Full;
            kept.remove(place);
            kept.push(block);
            kept = merged(kept);
        } else {
            kept.push(block);
        }
    }
    kept
}

/// The variable whose contrasts are all that `longer` adds.
fn sole_addition(shorter: &[Coded], longer: &[Coded]) -> Option<usize> {
    let mut differences = (0..longer.len()).filter(|&j| shorter[j] != longer[j]);
    let only = differences.next().filter(|_| differences.next().is_none())?;
    (shorter[only] == Coded::Absent && longer[only] == Coded::Reduced).then_some(only)
}
