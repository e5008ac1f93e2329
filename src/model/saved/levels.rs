//! The numbers of a state that keeps its levels apart.

use std::sync::Arc;

use super::{Floats, require};
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::model::Schema;
use crate::moments::{LevelMoments, Link, Links, Moments, owns};

pub fn floats(state: &LevelMoments) -> impl Iterator<Item = f64> + Clone {
    let vectors = [&state.weights].into_iter().chain(&state.sums);
    let links = state.links.iter().flat_map(|(owner, Link { partner, weight })| {
        [owner as f64, partner as f64, weight.hi, weight.lo]
    });
    vectors.flat_map(|vector| vector.hi.iter().chain(&vector.lo)).copied().chain(links)
}

pub fn read(
    numbers: Moments,
    links: usize,
    schema: &Schema,
    floats: &mut Floats,
) -> Result<LevelMoments> {
    let (width, categories) = (schema.state_width(), schema.category_spans());
    let mut vector = || -> Result<_> {
        Ok(TwoWordVec { hi: floats.take(width)?.to_vec(), lo: floats.take(width)?.to_vec() })
    };
    let (weights, sums) =
        (vector()?, (0..numbers.columns()).map(|_| vector()).collect::<Result<_>>()?);
    require(
        categories.iter().cloned().flatten().all(|j| weights.hi[j] > 0.0),
        "its levels' weights",
    )?;
    let words = floats.take_two_words(links.saturating_mul(2))?;
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They are checked below.
    let links = words
        .as_chunks()
        .0
        .iter()
        .map(|&[pair, weight]| (pair.hi as usize, Link { partner: pair.lo as usize, weight }));
    let span = |j: usize| categories.iter().find(|span| span.contains(&j));
    let is_valid = |(owner, link): (usize, Link)| {
        span(owner).zip(span(link.partner)).is_some_and(|(a, b)| owns(a, b))
            && link.weight.hi >= 0.0
    };
    require(links.clone().all(is_valid), "its levels' links")?;
    let links = Links::new(width, links)?;
    Ok(LevelMoments { numbers: Arc::new(numbers), categories, weights, sums, links })
}
