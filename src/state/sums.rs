//! Adds up states, whose levels may differ.

use std::borrow::Cow;
use std::ops::Range;

use super::Moments;
use super::by_level::{LevelSums, State};
use super::links::{Link, Links, LinksBuilder, owned_pairs, owns};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::{CountingSort, TwoWord, TwoWordVec, Workers, vectorised};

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

    /// Its links, under the levels that own them in a sum of these `categories`. A link changes owners
    /// where its other category has become the larger. Of two levels, that of lower rank owns theirs.
    fn links(&self, categories: &[Range<usize>], ranks: &[usize]) -> Result<Cow<'_, Links>> {
        let own = &self.state.levels;
        let stays = |(ours, theirs): (&Range<usize>, &Range<usize>)| {
            self.places[ours.clone()].iter().all(|place| theirs.contains(place))
        };
        if owned_pairs(&own.categories).eq(owned_pairs(categories))
            && own.categories.iter().zip(categories).all(stays)
        {
            return Ok(Cow::Borrowed(&own.links));
        }
        let rank = |level: usize| ranks[self.places[level]];
        let turned = own.links.iter().map(|(owner, link)| {
            if rank(owner) < rank(link.partner) {
                (owner, link)
            } else {
                (link.partner, Link { partner: owner, ..link })
            }
        });
        Links::new(own.count(), turned).map(Cow::Owned)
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
        *self = Self::sum(&parts, self.levels.categories.clone(), &Workers::unwatched())?;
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

#[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
fn links_of(parts: &[Placed], numbers: &Moments, categories: &[Range<usize>]) -> Result<Links> {
    // For each level, how many categories own their links with its own.
    let mut ranks = Vec::new();
    for own in categories {
        ranks.resize(own.end, categories.iter().filter(|other| owns(other, own)).count());
    }
    let links: Vec<_> =
        parts.iter().map(|part| part.links(categories, &ranks)).collect::<Result<_>>()?;
    let units: Vec<_> = parts.iter().map(|part| part.unit(numbers)).collect();

    // The parts' levels, in the order of the sum's.
    let mut sort =
        CountingSort::new(ranks.len(), parts.iter().flat_map(|part| &part.places).copied())?;
    let mut sources = zeros::<(u32, u32)>(sort.len)?;
    for (part, own) in (0..).zip(parts) {
        for (level, &place) in (0..).zip(&own.places) {
            sources[sort.place(place)] = (part, level);
        }
    }

    let mut all = LinksBuilder::new(ranks.len(), links.iter().map(|own| own.len()).sum())?;
    for span in sort.into_starts().windows(2) {
        for &(part, level) in &sources[span[0]..span[1]] {
            let part = part as usize;
            let places = &parts[part].places[..];
            let unit = units[part];
            all.extend(links[part].of(level as usize).map(|link| {
                let mut weight = link.weight.scaled(unit);
                weight.hi = weight.hi.max(f64::MIN_POSITIVE);
                (places[link.partner] as u32, weight)
            }));
        }
        all.next_owner();
    }
    Ok(all.finish())
}
