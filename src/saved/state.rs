//! A state in a file, for m features that are no categories, k targets and l levels in all.
//!
//! Each value is a high word and a low one. Weights and products are in units of 2 to the power
//! `weight_exponent`. In order:
//!
//! 1. The total weight, and the m + k means.
//! 2. For each of those columns, its centred products with the features before it, and with itself.
//! 3. The levels' weights, and then their weighted sums of each column about its mean. Each vector
//!    has l high words and then l low ones.
//! 4. For each link, its two levels, and their shared weight in two words.

use std::ops::Range;

use super::floats::{EXPONENTS, FloatReader, Writer, require};
use super::header;
use crate::design::Schema;
use crate::error::Result;
use crate::kernels::Triangle;
use crate::plan::MOST_COLUMNS;
use crate::state::{Layout, LevelSums, Link, Links, Moments, State, owns};

/// The columns of a state.
pub struct Shape {
    pub numbers: usize,
    pub targets: usize,
    pub categories: Vec<Range<usize>>,
}

impl Shape {
    pub fn new(schema: &Schema, layout: &Layout, targets: usize) -> Self {
        let numbers = schema.features.count - layout.categories.len();
        Self { numbers, targets, categories: layout.level_ranges() }
    }
}

pub fn write(State { numbers, levels }: &State, out: &mut Writer) -> Result<header::State> {
    out.put_two_words([&numbers.weight])?;
    out.put_two_words(&numbers.means)?;
    out.put_two_words(&numbers.products.values)?;
    for vector in [&levels.weights].into_iter().chain(levels.sums.iter().map(AsRef::as_ref)) {
        out.put(vector.hi.iter().chain(&vector.lo))?;
    }
    for (owner, Link { partner, weight }) in levels.links.iter() {
        out.put(&[owner as f64, partner as f64, weight.hi, weight.lo])?;
    }
    Ok(header::State {
        weighted: numbers.weighted,
        weight_exponent: numbers.weight_exponent,
        heaviest: numbers.heaviest,
        epsilons: numbers.epsilons.to_vec(),
        nonzero: numbers.nonzero.to_vec(),
        links: levels.links.len(),
    })
}

pub fn read(
    saved: header::State,
    rows: u64,
    shape: &Shape,
    floats: &mut FloatReader,
) -> Result<State> {
    let links = saved.links;
    let numbers = read_moments(saved, rows, shape.numbers, shape.targets, floats)?;
    let Some(count) = shape.categories.last().map(|levels| levels.end) else {
        return Ok(numbers.into());
    };
    let weights = floats.take_planes(count)?;
    let sums = (0..numbers.columns()).map(|_| floats.take_planes(count)).collect::<Result<_>>()?;
    let links = read_links(links, &shape.categories, Some, floats)?;
    Ok(State { numbers, levels: LevelSums::new(shape.categories.clone(), weights, sums, links) })
}

pub fn read_moments(
    saved: header::State,
    rows: u64,
    features: usize,
    targets: usize,
    floats: &mut FloatReader,
) -> Result<Moments> {
    let header::State { weighted, weight_exponent, heaviest, epsilons, nonzero, .. } = saved;
    let columns = features + targets;
    let has_shape =
        features <= MOST_COLUMNS && epsilons.len() == columns && nonzero.len() == columns;
    require(has_shape, "its state's shape")?;
    let weight = floats.take_two_words(1)?[0];
    let has_weight = rows > 0 && weight.hi > 0.0 && EXPONENTS.contains(&weight_exponent);
    require(has_weight, "its state's weight")?;
    let means = floats.take_two_words(columns)?.into();
    let values = floats.take_two_words(Triangle::entries(features, columns))?;
    let mut products = Triangle::zeros(features, columns);
    products.values = values;
    Ok(Moments {
        rows,
        weighted,
        weight_exponent,
        weight,
        heaviest,
        means,
        products,
        epsilons: epsilons.into(),
        nonzero: nonzero.into(),
    })
}

/// `level` turns the file's number for one into the state's.
pub fn read_links(
    count: usize,
    categories: &[Range<usize>],
    level: impl Fn(usize) -> Option<usize> + Copy,
    floats: &mut FloatReader,
) -> Result<Links> {
    let words = floats.take_two_words(count.saturating_mul(2))?;
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They are checked below.
    let level = move |saved: f64| level(saved as usize).unwrap_or(usize::MAX);
    let pairs = words.as_chunks().0.iter();
    let links = pairs
        .map(move |&[pair, weight]| (level(pair.hi), Link { partner: level(pair.lo), weight }));
    let span = |level: usize| categories.iter().find(|span| span.contains(&level));
    let is_valid = |(owner, link): (usize, Link)| {
        span(owner).zip(span(link.partner)).is_some_and(|(a, b)| owns(a, b))
            && link.weight.hi >= 0.0
    };
    require(links.clone().all(is_valid), "its levels' links")?;
    Links::new(categories.last().map_or(0, |levels| levels.end), links)
}
