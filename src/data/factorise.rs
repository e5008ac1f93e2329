//! Codes for integers.

use super::IndexSet;
use crate::error::{Error, Result, require_memory, zeros};
use crate::kernels::vectorised;

/// The values to make room for at a time.
const RUN: usize = 1024;

/// Each value's place among the distinct ones, and those in order.
#[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
pub fn factorise(values: &[i64]) -> Result<(Vec<u32>, Vec<i64>)> {
    let (least, most) = vectorised(
        #[inline(always)]
        || {
            values
                .iter()
                .fold((i64::MAX, i64::MIN), |(least, most), &x| (least.min(x), most.max(x)))
        },
    );
    let (mut codes, span) = (zeros::<u32>(values.len())?, most.abs_diff(least));
    // Ids that lie close together index a table, and the others are hashed.
    if span < 4 * values.len() as u64 {
        let (mut places, mut levels) = (zeros::<u32>(span as usize + 1)?, Vec::new());
        for x in values {
            places[x.abs_diff(least) as usize] = 1;
        }
        require_memory(16 * places.iter().filter(|&&place| place > 0).count())?;
        for (level, place) in (least..=most).zip(&mut places).filter(|(_, place)| **place > 0) {
            *place = levels.len() as u32;
            levels.push(level);
        }
        codes
            .iter_mut()
            .zip(values)
            .for_each(|(code, x)| *code = places[x.abs_diff(least) as usize]);
        return Ok((codes, levels));
    }
    let mut met = IndexSet::default();
    for (codes, values) in codes.chunks_mut(RUN).zip(values.chunks(RUN)) {
        met.try_reserve(values.len()).map_err(|_| Error::Memory { bytes: 48 * met.len() })?;
        codes.iter_mut().zip(values).for_each(|(code, &x)| *code = met.insert_full(x).0 as u32);
    }
    require_memory(32 * met.len())?;
    let (mut order, mut places) = (met.into_iter().zip(0..).collect::<Vec<_>>(), Vec::new());
    order.sort_unstable();
    places.resize(order.len(), 0);
    order.iter().zip(0..).for_each(|(&(_, met), place)| places[met] = place);
    for code in &mut codes {
        *code = places[*code as usize];
    }
    Ok((codes, order.into_iter().map(|(level, _)| level).collect()))
}
