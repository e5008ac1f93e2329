//! Adds up states, whose levels may differ.

use std::ops::Range;

use super::Moments;
use super::by_level::{LevelSums, State};
use super::links::{Link, Links, LinksBuilder, owned_pairs, owns};
use crate::error::{Result, require_memory, reserve, zeros};
use crate::kernels::{TwoWord, TwoWordVec, Workers};

/// Where each part of a wider or reordered state stands in the one that it comes from.
pub struct Moves {
    pub numbers: Vec<usize>,
    pub targets: Vec<usize>,
    /// `None` is a level that no row had.
    pub levels: Vec<Option<usize>>,
    pub categories: Vec<Range<usize>>,
}

/// A state, and where each of its levels stands among those of a sum.
pub struct Placed<'a> {
    pub state: &'a State,
    pub places: Vec<usize>,
}

impl Placed<'_> {
    /// The size of its unit of weight in that of the `sum`.
    fn unit(&self, sum: &Moments) -> f64 {
        2f64.powi(self.state.numbers.weight_exponent - sum.weight_exponent)
    }

    /// Appends the links of some of the sum's `owners`. Of two levels, that of lower rank owns theirs.
    fn push_links(
        &self,
        owners: &Range<usize>,
        ranks: &[usize],
        unit: f64,
        out: &mut Vec<(usize, Link)>,
    ) -> Result<()> {
        // Where the places are out of order, `owners` has them all, and so this finds them all.
        let [start, end] =
            [owners.start, owners.end].map(|at| self.places.partition_point(|&place| place < at));
        for level in start..end {
            let links = self.state.levels.links.of(level);
            reserve(out, links.len())?;
            for link in links {
                let [a, b] = [self.places[level], self.places[link.partner]];
                let [owner, partner] = if ranks[a] < ranks[b] { [a, b] } else { [b, a] };
                out.push((owner, Link { partner, weight: link.weight.scaled(unit) }));
            }
        }
        Ok(())
    }

    fn add_to(&self, totals: &mut TwoWordVec, values: &TwoWordVec) {
        for (&place, value) in self.places.iter().zip(values.iter()) {
            totals.set(place, totals.get(place) + value);
        }
    }
}

impl State {
    /// The rows of some parts, at least one, which have the same numbers and targets.
    pub(super) fn sum(
        parts: &[Placed],
        categories: Vec<Range<usize>>,
        workers: &Workers,
    ) -> Result<Self> {
        let mut numbers = parts[0].state.numbers.clone();
        for part in &parts[1..] {
            workers.check()?;
            numbers.merge(&part.state.numbers);
        }
        let count = categories.last().map_or(0, |span| span.end);
        require_memory(LevelSums::working_bytes(count, numbers.columns()))?;
        let (links, levels) = workers.join(
            || links_of(parts, &numbers, &categories),
            || sums_of(parts, &numbers, count, workers),
        )?;
        Ok(Self { numbers, levels: LevelSums { categories, links, ..levels } })
    }

    /// Adds the rows of `other`, which must have the same columns.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.levels.categories.is_empty() {
            self.numbers.merge(&other.numbers);
            return Ok(());
        }
        require_memory(LevelSums::working_bytes(self.levels.count(), self.numbers.columns()))?;
        let places = || (0..self.levels.count()).collect();
        let parts = [&*self, other].map(|state| Placed { state, places: places() });
        let one_thread = Workers::new(Some(1), |_| Ok(()));
        *self = Self::sum(&parts, self.levels.categories.clone(), &one_thread)?;
        Ok(())
    }

    /// The same where either may have no rows.
    pub fn merge_into(ours: &mut Option<Self>, theirs: Option<&Self>) -> Result<()> {
        match (ours.as_mut(), theirs) {
            (Some(ours), Some(theirs)) => ours.merge(theirs)?,
            (None, _) => *ours = theirs.cloned(),
            (_, None) => {}
        }
        Ok(())
    }

    /// The same rows under other columns.
    pub fn moved(&self, moves: &Moves) -> Result<Self> {
        let features: Vec<_> = moves.numbers.iter().copied().map(Some).collect();
        let numbers = self.numbers.widened(&features, &moves.targets);
        if moves.categories.is_empty() {
            return Ok(numbers.into());
        }
        require_memory(LevelSums::working_bytes(moves.levels.len(), numbers.columns()))?;
        let pick = |values: &TwoWordVec| -> TwoWordVec {
            moves.levels.iter().map(|from| from.map_or(TwoWord::ZERO, |j| values.get(j))).collect()
        };
        let targets = moves.targets.iter().map(|target| self.numbers.features() + target);
        let columns = moves.numbers.iter().copied().chain(targets);
        let mut places = zeros(self.levels.count())?;
        for (place, from) in moves.levels.iter().enumerate() {
            from.inspect(|&level| places[level] = place);
        }
        let levels = LevelSums {
            categories: moves.categories.clone(),
            weights: pick(&self.levels.weights),
            sums: columns.map(|j| pick(&self.levels.sums[j])).collect(),
            links: links_of(&[Placed { state: self, places }], &numbers, &moves.categories)?,
        };
        Ok(Self { numbers, levels })
    }
}

/// The weights of so many levels, and their sums about the means of all the `numbers`.
fn sums_of(
    parts: &[Placed],
    numbers: &Moments,
    count: usize,
    workers: &Workers,
) -> Result<LevelSums> {
    // A column at a time, so that its totals stay in cache.
    let mut weights = TwoWordVec::zeros(count);
    for part in parts {
        let levels = &part.state.levels;
        let mut own = TwoWordVec::zeros(levels.count());
        own.add_scaled(part.unit(numbers).into(), &levels.weights);
        part.add_to(&mut weights, &own);
    }
    let mut sums = vec![TwoWordVec::zeros(count); numbers.columns()];
    for (j, totals) in sums.iter_mut().enumerate() {
        for part in parts {
            workers.check()?;
            let levels = &part.state.levels;
            let unit = part.unit(numbers);
            let mut own = TwoWordVec::zeros(levels.count());
            own.add_scaled(unit.into(), &levels.sums[j]);
            own.add_scaled(
                (part.state.numbers.means[j] - numbers.means[j]) * unit,
                &levels.weights,
            );
            part.add_to(totals, &own);
        }
    }
    Ok(LevelSums { weights, sums, ..LevelSums::default() })
}

/// A link changes owners where its other category has become the larger.
fn links_of(parts: &[Placed], numbers: &Moments, categories: &[Range<usize>]) -> Result<Links> {
    /// Where the parts keep their order, so many owners' links are sorted at a time.
    const OWNERS_IN_CACHE: usize = 1024;

    // For each level, how many categories own their links with its own.
    let mut ranks = Vec::new();
    for own in categories {
        ranks.resize(own.end, categories.iter().filter(|other| owns(other, own)).count());
    }

    let count = ranks.len();
    let is_in_order = parts.iter().all(|part| {
        part.places.is_sorted()
            && owned_pairs(&part.state.levels.categories).eq(owned_pairs(categories))
    });
    let run = if is_in_order { OWNERS_IN_CACHE } else { count.max(1) };
    let mut all =
        LinksBuilder::new(count, parts.iter().map(|part| part.state.levels.links.len()).sum())?;
    let mut links = Vec::new();
    for first in (0..count).step_by(run) {
        let owners = first..count.min(first + run);
        links.clear();
        for part in parts {
            part.push_links(&owners, &ranks, part.unit(numbers), &mut links)?;
        }
        all.add_owners(owners, links.iter().copied())?;
    }
    Ok(all.finish())
}
