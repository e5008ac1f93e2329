//! Adds up states, whose levels may differ.

use std::ops::Range;

use super::Moments;
use super::by_level::{LevelSums, State};
use super::links::{Link, Links, LinksBuilder, owned_pairs, owns};
use crate::error::{Result, require_memory, reserve, zeros};
use crate::kernels::{TwoWord, TwoWordVec, Workers, vectorised};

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

    /// Appends the links of its `next` levels, as far as the sum's level `end`. Of two levels, that of
    /// lower rank owns theirs.
    fn push_links(
        &self,
        next: &mut usize,
        end: usize,
        ranks: &[usize],
        unit: f64,
        out: &mut Vec<(usize, Link)>,
    ) -> Result<()> {
        // Where the places are out of order, `end` is past them all, and so this finds them all.
        let start = *next;
        *next += self.places[start..].iter().take_while(|&&place| place < end).count();
        for level in start..*next {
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
        Ok(Self { numbers, levels: LevelSums { categories, links: links.into(), ..levels } })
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
        let sums = columns.map(|j| pick(&self.levels.sums[j])).collect();
        let links = links_of(&[Placed { state: self, places }], &numbers, &moves.categories)?;
        let levels =
            LevelSums::new(moves.categories.clone(), pick(&self.levels.weights), sums, links);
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
    // A column at a time, so that its totals stay in cache. `None` stands for the weights.
    let total = |column: Option<usize>| {
        let mut totals = zeros::<TwoWord>(count)?;
        let mut own = TwoWordVec::default();
        for part in parts {
            workers.check()?;
            let LevelSums { weights, sums, .. } = &part.state.levels;
            let unit = part.unit(numbers);
            let shift = |j: usize| (part.state.numbers.means[j] - numbers.means[j]) * unit;
            let shift = column.map_or(TwoWord::ZERO, shift);
            let pairs = column.map_or(weights, |j| &*sums[j]).iter().zip(weights.iter());
            own.refill_zeros(weights.len());
            let about_means =
                |(value, weight): (TwoWord, TwoWord)| value.scaled(unit) + shift * weight;
            vectorised(
                #[inline(always)]
                || own.assign(pairs.map(about_means)),
            );
            for (&place, value) in part.places.iter().zip(own.iter()) {
                totals[place] += value;
            }
        }
        Ok(totals.into_iter().collect())
    };
    let sums = (0..numbers.columns()).map(|j| total(Some(j))).collect::<Result<_>>()?;
    Ok(LevelSums::new(Vec::new(), total(None)?, sums, Links::default()))
}

/// A link changes owners where its other category has become the larger.
fn links_of(parts: &[Placed], numbers: &Moments, categories: &[Range<usize>]) -> Result<Links> {
    /// Where the parts keep their order, so many owners' links are sorted at a time.
    const OWNERS_IN_CACHE: usize = 4096;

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
    let mut next_levels = vec![0; parts.len()];
    for first in (0..count).step_by(run) {
        let owners = first..count.min(first + run);
        links.clear();
        for (part, next) in parts.iter().zip(&mut next_levels) {
            part.push_links(next, owners.end, &ranks, part.unit(numbers), &mut links)?;
        }
        all.add_owners(owners, links.iter().copied())?;
    }
    Ok(all.finish())
}
