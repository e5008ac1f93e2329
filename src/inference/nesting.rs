//! How the categories' levels lie among the clusters, and what that makes of the small-sample factor.
//!
//! As in fixest, a row that is alone in a level doesn't count, nor then one that this leaves alone.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::Design;
use crate::error::{Result, reserve, zeros};
use crate::kernels::Workers;
use crate::solve::{Factor, System};
use crate::table::{KeyReader, NO_KEY};

const MANY: u32 = NO_KEY - 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Nesting {
    /// Their levels.
    categories: Vec<Range<usize>>,
    pub ways: Vec<Membership>,
    /// The rows that have no residual, and so may not count: each one's levels, and then its clusters.
    pending: Vec<u32>,
    /// How many of those have turned out not to.
    pub singletons: u64,
}

/// Over the rows that are known to count.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    /// For each level, the cluster of its rows, `NO_KEY` or `MANY`.
    of_levels: Vec<u32>,
    /// How many each cluster has.
    pub rows: Vec<u64>,
}

/// Notes a row of a level. Returns whether that shows it to lie in several clusters.
#[inline]
fn meet(known: &mut u32, cluster: u32) -> bool {
    if cluster == NO_KEY || cluster == *known {
        return false;
    }
    *known = select_unpredictable(*known == NO_KEY, cluster, MANY);
    *known == MANY
}

/// For each category, whether a level of it lies in two clusters. The first rows mostly show that.
pub fn find_crossing(
    design: &Design,
    clusters: &KeyReader,
    workers: &Workers,
) -> Result<Vec<bool>> {
    let mut crossing = vec![false; design.categories.len()];
    let mut of_levels = Membership::new(design.covariance, 0)?.of_levels;
    for (category, crosses) in design.categories.iter().zip(&mut crossing) {
        let mut chunks = design.chunks(0);
        while !*crosses && let Some(rows) = chunks.next() {
            workers.check()?;
            let levels = category.columns_of_rows(rows.clone())?;
            let mut pairs = levels.into_iter().zip(clusters.read(rows)?);
            *crosses = pairs.any(|(level, cluster)| {
                of_levels.get_mut(level as usize).is_some_and(|known| meet(known, cluster))
            });
        }
    }
    Ok(crossing)
}

impl Membership {
    fn new(covariance: &Covariance, clusters: usize) -> Result<Self> {
        let mut of_levels = zeros(covariance.state().levels.count())?;
        of_levels.fill(NO_KEY);
        Ok(Self { of_levels, rows: zeros(clusters)? })
    }

    pub fn clusters(&self) -> usize {
        self.rows.iter().filter(|&&rows| rows > 0).count()
    }

    /// The levels that lie within one cluster.
    pub fn confined_levels(&self) -> impl Iterator<Item = usize> {
        (0..self.of_levels.len()).filter(|&level| self.of_levels[level] < MANY)
    }

    pub fn is_shared(&self, level: usize) -> bool {
        self.of_levels[level] == MANY
    }

    pub fn nests(&self, levels: &Range<usize>) -> bool {
        !self.of_levels[levels.clone()].contains(&MANY)
    }
}

impl Nesting {
    /// `clusters` has the count in each way.
    pub fn new(covariance: &Covariance, clusters: impl Iterator<Item = usize>) -> Result<Self> {
        let levels = &covariance.state().levels;
        let ways =
            clusters.map(|count| Membership::new(covariance, count)).collect::<Result<_>>()?;
        Ok(Self { categories: levels.categories.clone(), ways, pending: Vec::new(), singletons: 0 })
    }

    /// Takes some rows' levels by category and clusters by way. The `pending` ones are in order.
    pub fn add_rows(
        &mut self,
        levels: &[Vec<u32>],
        clusters: &[Vec<u32>],
        pending: &[usize],
    ) -> Result<()> {
        reserve(&mut self.pending, pending.len() * (levels.len() + clusters.len()))?;
        for &i in pending {
            self.pending.extend(levels.iter().map(|own| own[i]));
            self.pending.extend(clusters.iter().map(|own| own[i]));
        }
        for (way, clusters) in self.ways.iter_mut().zip(clusters) {
            let mut clusters = Cow::from(clusters);
            for &i in pending {
                clusters.to_mut()[i] = NO_KEY;
            }
            let rows = &mut way.rows[..];
            for &cluster in &*clusters {
                if let Some(own) = rows.get_mut(cluster as usize) {
                    *own += 1;
                }
            }
            let of_levels = &mut way.of_levels[..];
            for (levels, all) in levels.iter().zip(&self.categories) {
                // A few rows show this of a small category, and then the rest can show nothing.
                if all.len() < levels.len() && of_levels[all.clone()].iter().all(|&own| own == MANY)
                {
                    continue;
                }
                for (&level, &cluster) in levels.iter().zip(&*clusters) {
                    if let Some(known) = of_levels.get_mut(level as usize) {
                        meet(known, cluster);
                    }
                }
            }
        }
        Ok(())
    }

    /// `places` are where the other's clusters stand among ours, in each way.
    pub fn add(&mut self, other: &Self, places: &[Vec<u32>]) -> Result<()> {
        for ((ours, theirs), places) in self.ways.iter_mut().zip(&other.ways).zip(places) {
            let count = places.iter().max().map_or(0, |&last| last as usize + 1);
            ours.rows.resize(count.max(ours.rows.len()), 0);
            for (&place, &rows) in places.iter().zip(&theirs.rows) {
                ours.rows[place as usize] += rows;
            }
            for (known, &cluster) in ours.of_levels.iter_mut().zip(&theirs.of_levels) {
                meet(known, places.get(cluster as usize).copied().unwrap_or(cluster));
            }
        }
        reserve(&mut self.pending, other.pending.len())?;
        for row in other.pending.chunks_exact(self.categories.len() + places.len()) {
            let (levels, clusters) = row.split_at(self.categories.len());
            self.pending.extend(levels);
            self.pending.extend(clusters.iter().zip(places).map(|(&own, all)| all[own as usize]));
        }
        Ok(())
    }

    /// Once all the rows are in, takes out the singletons until none is left, and counts the others.
    pub fn settle(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let rows: Vec<_> = pending.chunks_exact(self.categories.len() + self.ways.len()).collect();
        let known = &self.ways[0].of_levels;
        // With one row left in a level, the sum of its rows' numbers is that row's.
        let mut counts = zeros::<usize>(known.len())?;
        let mut numbers = zeros::<usize>(known.len())?;
        let levels_of =
            |row: usize| rows[row][..self.categories.len()].iter().map(|&own| own as usize);
        for row in 0..rows.len() {
            for level in levels_of(row) {
                counts[level] += 1;
                numbers[level] += row;
            }
        }
        let mut is_singleton = vec![false; rows.len()];
        let mut waiting: Vec<_> = (0..rows.len()).flat_map(levels_of).collect();
        while let Some(level) = waiting.pop() {
            if counts[level] != 1 || known[level] != NO_KEY {
                continue;
            }
            let row = numbers[level];
            is_singleton[row] = true;
            self.singletons += 1;
            for level in levels_of(row) {
                counts[level] -= 1;
                numbers[level] -= row;
                waiting.push(level);
            }
        }
        for (row, _) in rows.iter().zip(is_singleton).filter(|&(_, is_singleton)| !is_singleton) {
            let (levels, clusters) = row.split_at(self.categories.len());
            for (way, &cluster) in self.ways.iter_mut().zip(clusters) {
                way.rows[cluster as usize] += 1;
                for &level in levels {
                    meet(&mut way.of_levels[level as usize], cluster);
                }
            }
        }
        Ok(())
    }

    /// The K of the small-sample factor. As in fixest, a category that is nested in the clusters
    /// doesn't count. Nor does one that only groups another's levels, since it adds nothing.
    pub fn parameters(&self, covariance: &Covariance, workers: &Workers) -> Result<usize> {
        let levels = &covariance.state().levels;
        let singletons = usize::try_from(self.singletons).unwrap_or(usize::MAX);
        let all = covariance.parameters().saturating_sub(singletons);
        let is_nested =
            |category: usize| self.ways.iter().any(|way| way.nests(&levels.categories[category]));
        if !(0..self.categories.len()).any(is_nested) {
            return Ok(all);
        }
        let sets = &covariance.reduction.sets;
        let is_redundant = |category: usize| {
            sets.iter().any(|own| own.categories[1] == category && own.is_nested())
        };
        let counted =
            (0..self.categories.len()).filter(|&own| !is_nested(own) && !is_redundant(own));
        let with_rows = |category: usize| {
            let own = &self.ways[0].of_levels[levels.categories[category].clone()];
            own.iter().filter(|&&cluster| cluster != NO_KEY).count()
        };
        let effects: usize = counted.map(|category| with_rows(category).saturating_sub(1)).sum();

        let layout = &covariance.roles().layout;
        let kept = covariance.reduction.kept.iter().enumerate();
        let dummies: Vec<_> =
            kept.filter_map(|(j, &at)| layout.category_at(at).and(Some(j))).collect();
        let among_dummies = System { columns: Some(&dummies), ..System::plain(covariance.gram()) };
        let of_dummies = Factor::of(among_dummies, workers)?.dependence.rank();
        let numbers = covariance.inverse.rank().saturating_sub(of_dummies);
        Ok(all.min(numbers + 1 + effects))
    }
}
