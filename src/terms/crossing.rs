//! One category from several, with a level for each combination that occurs.

use compact_str::format_compact;

use super::inputs::Inputs;
use crate::error::{NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::{ColumnsMut, Workers};
use crate::table::{Codes, Compute, Dictionary, GAP_LEVEL, Name, Provenance, Selection};

pub struct Crossed(Vec<u32>);

/// Quoted where it could be taken for several levels, or for a gap.
fn escaped(level: &str) -> Name {
    match level {
        GAP_LEVEL => "missing".into(),
        _ if level == "missing" || level.contains([':', '"']) => format_compact!("{level:?}"),
        _ => level.into(),
    }
}

impl Crossed {
    /// Of two inputs or more.
    #[allow(clippy::cast_possible_truncation, clippy::cast_possible_wrap, clippy::cast_sign_loss)]
    pub fn of(inputs: &Inputs, members: &[usize], workers: &Workers) -> Result<(Self, Dictionary)> {
        let table = inputs.table;
        let count = |input: usize| 1 + inputs.gap_code(input);
        let name = |input: usize, code: usize| inputs.level(input, code).map(escaped);
        let mut entries: Vec<_> =
            (0..count(members[0])).map(|code| name(members[0], code)).collect();
        let mut pairs = zeros::<i64>(table.rows())?;
        let mut so_far: Option<Vec<u32>> = None;
        for &input in &members[1..] {
            let width = count(input);
            workers.for_each(table.chunks_of(&mut pairs, 1), |(range, pairs)| {
                let rows = &Selection::Run(range.clone());
                let first: Vec<_> = match &so_far {
                    Some(codes) => codes[range].iter().map(|&code| code as usize).collect(),
                    None => inputs.codes(members[0], rows).collect(),
                };
                for ((pair, first), second) in
                    pairs.iter_mut().zip(first).zip(inputs.codes(input, rows))
                {
                    *pair = (first * width + second) as i64;
                }
                Ok(())
            })?;
            let (codes, distinct) = Codes::of_integers(&pairs)?;
            require_memory(NAME_BYTES * distinct.len())?;
            let joined = |pair: i64| {
                let first = entries[pair as usize / width].as_ref()?;
                Some(format_compact!("{first}:{}", name(input, pair as usize % width)?))
            };
            entries = distinct.into_iter().map(joined).collect();
            so_far = Some(codes.of_rows);
        }
        let is_full = !entries.contains(&None);
        let dictionary = Dictionary {
            entries,
            is_full,
            are_numbers: false,
            ..Dictionary::new(Provenance::Unordered)
        };
        Ok((Self(so_far.unwrap_or_default()), dictionary))
    }
}

impl Compute for Crossed {
    fn write(&self, rows: &Selection, _: usize, origin: &[f64], out: ColumnsMut) {
        rows.zip(&self.0, out.values, |out, code| *out = f64::from(code) - origin[0]);
    }
}
