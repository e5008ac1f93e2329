//! The state of a table with too many levels for a column each.
//!
//! A dummy's products are its level's sums and its links, so these say all that the moments would.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::Moments;
use super::level_sums::LevelSums;
use super::links::{Link, Links, owns};
use crate::data::{Indicators, Rows};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::{TwoWord, TwoWordVec, Workers};

/// The vectors have an entry for each of the state's columns, which is 0 where that is a number.
#[derive(Clone)]
pub struct LevelMoments {
    /// Of the other features, and the targets.
    pub numbers: Arc<Moments>,
    /// The columns of each category's levels.
    pub categories: Vec<Range<usize>>,
    pub weights: TwoWordVec,
    /// For each column of `numbers`, `Σ weight · (value - mean)`.
    pub sums: Vec<TwoWordVec>,
    pub links: Links,
}

impl LevelMoments {
    /// `numbers` are the moments of the `rows`, which leave the categories out. Unless it
    /// `is_exact`, each term is rounded to float64 before it is added.
    pub fn gather(
        (rows, numbers): (&Rows, Moments),
        categories: &[Indicators],
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let spans: Vec<_> = categories.iter().map(|category| category.columns.clone()).collect();
        let width = numbers.features() + spans.iter().map(Range::len).sum::<usize>();
        require_memory(Self::working_bytes(width, numbers.columns()))?;
        let origin: Vec<_> = numbers.means.iter().map(|mean| mean.hi).collect();
        let (columns, links) = workers.join(
            || {
                Ok(LevelSums::gather(categories, false, rows, &origin, is_exact, workers)?
                    .by_column(numbers.columns() + 1, width))
            },
            || gather_links(rows, categories, width, workers),
        )?;
        let mut columns = columns.into_iter();
        let (weights, mut sums) = (columns.next().unwrap_or_default(), columns.collect::<Vec<_>>());
        for (sums, mean) in sums.iter_mut().zip(&numbers.means) {
            sums.add_scaled((-mean.lo).into(), &weights);
        }
        Ok(Self { numbers: numbers.into(), categories: spans, weights, sums, links })
    }

    /// A generous bound on the memory to gather sums of this shape and solve them.
    pub fn working_bytes(width: usize, columns: usize) -> usize {
        width.saturating_mul(96 * (columns + 8))
    }

    /// The same state as moments that have a column for each level.
    pub fn of_moments(moments: &Moments, categories: Vec<Range<usize>>) -> Result<Self> {
        /// Below this share of their levels' weights, a link is what centring has rounded.
        const ROUNDING: f64 = 1e-26;

        let is_level = |j: usize| categories.iter().any(|category| category.contains(&j));
        let (width, others): (_, Vec<_>) =
            (moments.features(), (0..moments.columns()).filter(|&j| !is_level(j)).collect());
        let of_levels = |value: &dyn Fn(usize) -> TwoWord| -> TwoWordVec {
            (0..width).map(|j| if is_level(j) { value(j) } else { TwoWord::ZERO }).collect()
        };
        let weights = of_levels(&|j| moments.means[j] * moments.weight);
        let mut links = Vec::new();
        for (ours, theirs) in owned_pairs(&categories) {
            for a in categories[ours].clone() {
                links.extend(categories[theirs].clone().filter_map(|partner| {
                    let weight =
                        moments.products[(a, partner)] + weights.get(a) * moments.means[partner];
                    (weight.hi > ROUNDING * (weights.hi[a] * weights.hi[partner]).sqrt())
                        .then_some((a, Link { partner, weight }))
                }));
            }
        }
        let features: Vec<_> =
            others.iter().map(|&j| Some(j)).take_while(|&j| j < Some(width)).collect();
        Ok(Self {
            numbers: moments
                .widened(&features, &(0..moments.columns() - width).collect::<Vec<_>>())
                .into(),
            sums: others.iter().map(|&i| of_levels(&|j| moments.products[(i, j)])).collect(),
            links: Links::new(width, links.into_iter())?,
            weights,
            categories,
        })
    }

    pub fn width(&self) -> usize {
        self.weights.len()
    }

    /// The category that a column is a level of, or else its place among the numbers.
    pub fn locate(&self, column: usize) -> std::result::Result<usize, usize> {
        let before = self.categories.partition_point(|category| category.end <= column);
        if self.categories.get(before).is_some_and(|category| category.contains(&column)) {
            return Ok(before);
        }
        Err(column - self.categories[..before].iter().map(Range::len).sum::<usize>())
    }

    /// Like `Moments::widened`. `categories` are where the levels then stand.
    pub fn widened(
        &self,
        (features, targets): (&[Option<usize>], &[usize]),
        categories: Vec<Range<usize>>,
    ) -> Result<Self> {
        require_memory(Self::working_bytes(features.len(), self.numbers.columns()))?;
        let pick = |values: &TwoWordVec| -> TwoWordVec {
            features.iter().map(|from| from.map_or(TwoWord::ZERO, |j| values.get(j))).collect()
        };
        let numbers: Vec<_> =
            features.iter().flatten().filter_map(|&j| self.locate(j).err()).map(Some).collect();
        let order = numbers.iter().flatten().copied();
        let order = order.chain(targets.iter().map(|target| numbers.len() + target));
        let mut places = zeros(self.width())?;
        for (place, from) in features.iter().enumerate() {
            from.inspect(|&j| places[j] = place);
        }
        let span = |j: usize| &categories[categories.partition_point(|span| span.end <= j)];
        let links = self.links.iter().map(|(owner, Link { partner, weight })| {
            let (a, b) = (places[owner], places[partner]);
            let (owner, partner) = if owns(span(a), span(b)) { (a, b) } else { (b, a) };
            (owner, Link { partner, weight })
        });
        Ok(Self {
            numbers: self.numbers.widened(&numbers, targets).into(),
            weights: pick(&self.weights),
            sums: order.map(|j| pick(&self.sums[j])).collect(),
            links: Links::new(features.len(), links)?,
            categories,
        })
    }

    /// The rows of both, which must have the same columns.
    pub fn merged(&self, other: &Self) -> Result<Self> {
        let (mut numbers, width) = (Moments::clone(&self.numbers), self.width());
        numbers.merge(&other.numbers);
        let unit = |part: &Self| 2f64.powi(part.numbers.weight_exponent - numbers.weight_exponent);
        let (mut weights, parts) = (TwoWordVec::zeros(width), [self, other].map(|p| (p, unit(p))));
        let mut sums = vec![weights.clone(); numbers.columns()];
        for (part, unit) in parts {
            weights.add_scaled(unit.into(), &part.weights);
            for (j, sums) in sums.iter_mut().enumerate() {
                sums.add_scaled(unit.into(), &part.sums[j]);
                sums.add_scaled((part.numbers.means[j] - numbers.means[j]) * unit, &part.weights);
            }
        }
        let links = parts.into_iter().flat_map(|(part, unit)| {
            let scaled = move |link: Link| Link { weight: link.weight * unit, ..link };
            part.links.iter().map(move |(owner, link)| (owner, scaled(link)))
        });
        let links = Links::new(width, links)?;
        Ok(Self {
            numbers: numbers.into(),
            categories: self.categories.clone(),
            weights,
            sums,
            links,
        })
    }

    /// The moments of some of the state's columns and the targets, and each one's sums by level.
    pub fn select(&self, columns: &[usize]) -> Result<(Moments, Vec<Cow<'_, TwoWordVec>>)> {
        let (features, width) = (self.numbers.features(), self.width());
        let targets = (0..self.numbers.columns() - features).collect::<Vec<_>>();
        require_memory(Self::working_bytes(width, columns.len() + targets.len()))?;
        let numbers: Vec<_> = columns.iter().map(|&j| self.locate(j).err()).collect();
        let mut moments = self.numbers.widened(&numbers, &targets);
        let numbers = numbers.into_iter().chain(targets.iter().map(|t| Some(features + t)));
        let mut sums: Vec<_> = numbers
            .map(|number| {
                number.map_or_else(
                    || Cow::Owned(TwoWordVec::zeros(width)),
                    |j| Cow::Borrowed(&self.sums[j]),
                )
            })
            .collect();
        let dummies: Vec<_> =
            (0..columns.len()).filter(|&i| self.locate(columns[i]).is_ok()).collect();
        if dummies.is_empty() {
            return Ok((moments, sums));
        }
        let mut places = vec![None; width];
        for &i in &dummies {
            places[columns[i]] = Some(i);
        }
        for (owner, Link { partner, weight }) in self.links.iter() {
            for (dummy, level) in [(owner, partner), (partner, owner)] {
                places[dummy].inspect(|&i| sums[i].to_mut().set(level, weight));
            }
        }
        // The levels' own total, so that a category's dummies add up to 1 exactly.
        let total: TwoWord = self.categories[0].clone().map(|j| self.weights.get(j)).sum();
        for &i in &dummies {
            let weight = self.weights.get(columns[i]);
            sums[i].to_mut().set(columns[i], weight);
            sums[i].to_mut().add_scaled(-weight / total, &self.weights);
            (moments.means[i], moments.nonzero[i]) = (weight / total, true);
        }
        for &i in &dummies {
            (0..sums.len()).for_each(|j| moments.products[(i, j)] = sums[j].get(columns[i]));
        }
        Ok((moments, sums))
    }
}

/// Each pair of categories, with the owner of its links first.
fn owned_pairs(spans: &[Range<usize>]) -> impl Iterator<Item = (usize, usize)> + Clone {
    let pairs = (0..spans.len()).flat_map(|a| (0..spans.len()).map(move |b| (a, b)));
    pairs.filter(|&(a, b)| owns(&spans[a], &spans[b]))
}

fn gather_links(
    rows: &Rows,
    categories: &[Indicators],
    width: usize,
    workers: &Workers,
) -> Result<Links> {
    if categories.len() == 1 {
        return Links::new(width, [].into_iter());
    }
    let read = |category: &Indicators| {
        workers.check().and_then(|()| category.columns_of_rows(0..rows.len()))
    };
    let (weights, levels) = (
        rows.screen_unless_plain(workers)?,
        categories.iter().map(read).collect::<Result<Vec<_>>>()?,
    );
    let spans: Vec<_> = categories.iter().map(|category| category.columns.clone()).collect();
    let (weights, levels) = (&weights, &levels);
    // In a panel, most rows repeat the one before.
    let runs = |(ours, theirs): (usize, usize)| {
        let (owners, partners, mut next) = (&levels[ours], &levels[theirs], 0);
        std::iter::from_fn(move || {
            let (first, pair) = (next, (*owners.get(next)?, partners[next]));
            next += 1;
            while next < owners.len() && (owners[next], partners[next]) == pair {
                next += 1;
            }
            let weight = weights.get(first..next).map_or(((next - first) as f64).into(), |own| {
                own.iter().map(|&w| TwoWord::from(w)).sum()
            });
            Some((pair.0 as usize, Link { partner: pair.1 as usize, weight }))
        })
    };
    let links = owned_pairs(&spans).flat_map(runs).filter(|(_, link)| link.weight.hi > 0.0);
    Links::new(width, links)
}
