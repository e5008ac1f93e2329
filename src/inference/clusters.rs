//! The sums for clustered errors, one way or two (Cameron, Gelbach and Miller 2011).

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bridges::Bridges;
use super::design::Design;
use super::nesting::{Nesting, find_crossing};
use super::products::OwnProducts;
use super::scores::{Chunk, Scores};
use super::shares::{Pulls, Shares};
use super::totals::Totals;
use crate::error::{Result, require_memory, reserve, zeros};
use crate::kernels::{CountingSort, PaddedRows, Workers};
use crate::table::{IndexSet, KeyReader, NO_KEY, Name, Table, missing_label};

#[derive(Clone, Serialize, Deserialize)]
pub struct Clusterings {
    pub ways: Vec<Way>,
    /// With two ways, the pairs of clusters that rows share.
    cells: IndexSet<[u32; 2]>,
    /// Of the rows that are known to be alone in their cells.
    pub lone_cells: Option<OwnProducts>,
    pub sums: ClusterSums,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Way {
    /// Of the column of labels.
    pub name: Option<String>,
    pub clusters: IndexSet<Name>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ClusterSums {
    /// For each way.
    pub totals: Vec<Totals>,
    pub of_cells: Totals,
    pub shares: Shares,
    pub nesting: Nesting,
    pub bridges: Vec<Bridges>,
    /// The last chunk's rows, for the next to write over.
    #[serde(skip)]
    spare: PaddedRows,
}

/// The cluster of each of some rows, or `NO_KEY` if its weight is 0. No weights are all 1.
fn clusters_of(reader: &KeyReader, rows: Range<usize>, weights: &[f64]) -> Result<Vec<u32>> {
    let mut keys = reader.read(rows.clone())?;
    for (key, &weight) in keys.iter_mut().zip(weights) {
        *key = if weight > 0.0 { *key } else { NO_KEY };
    }
    let is_gap =
        |&i: &usize| keys[i] == NO_KEY && weights.get(i).is_none_or(|&weight| weight > 0.0);
    let gap = keys.contains(&NO_KEY).then(|| (0..keys.len()).find(is_gap)).flatten();
    gap.map_or(Ok(keys), |i| Err(missing_label("groups", rows.start + i)))
}

/// About the share of the rows that the largest cluster of any way has.
fn largest_share(readers: &[KeyReader], rows: usize) -> Result<f64> {
    /// So many short runs are read, from all over the table.
    const RUNS: usize = 128;
    const RUN: usize = 8;
    let mut largest = 0.0f64;
    for reader in readers {
        let mut keys = Vec::new();
        for start in (0..rows).step_by(rows.div_ceil(RUNS).max(RUN)) {
            keys.extend(reader.read(start..rows.min(start + RUN))?);
        }
        keys.sort_unstable();
        let most = keys.chunk_by(u32::eq).map(<[u32]>::len).max().unwrap_or(0);
        largest = largest.max(most as f64 / keys.len() as f64);
    }
    Ok(largest)
}

/// Numbers the cells of two ways, which have so many `clusters`. If these are all the rows, those alone in
/// their cells get `NO_KEY`.
#[allow(clippy::cast_possible_truncation)] // No table in memory has 2³² rows.
fn cells_of(
    [first, second]: [&[u32]; 2],
    clusters: [usize; 2],
    is_whole: bool,
    workers: &Workers,
) -> Result<(IndexSet<[u32; 2]>, Vec<u32>)> {
    const ROWS_BETWEEN_CHECKS: usize = 1 << 18;

    let counted = || (0..first.len()).filter(|&row| first[row] != NO_KEY);
    let mut sort = CountingSort::new(clusters[0], counted().map(|row| first[row] as usize))?;
    let mut by_first = zeros::<u32>(sort.len)?;
    workers.check()?;
    counted().for_each(|row| by_first[sort.place(first[row] as usize)] = row as u32);
    // For each cluster of the second way, the first row of the latest cell that it is in.
    let mut heads = workers.filled(usize::MAX, clusters[1])?;
    let mut cells = workers.filled(NO_KEY, first.len())?;
    let mut keys = Vec::new();
    for rows in by_first.chunks(ROWS_BETWEEN_CHECKS) {
        workers.check()?;
        reserve(&mut keys, rows.len())?;
        for row in rows.iter().map(|&row| row as usize) {
            let head = &mut heads[second[row] as usize];
            if first.get(*head) != Some(&first[row]) {
                *head = row;
            }
            if cells[*head] == NO_KEY && (row != *head || !is_whole) {
                cells[*head] = keys.len() as u32;
                keys.push([first[row], second[row]]);
            }
            cells[row] = cells[*head];
        }
    }
    let mut all = IndexSet::default();
    places_in(&mut all, keys.into_iter())?;
    Ok((all, cells))
}

impl ClusterSums {
    /// `clusters` has the count in each way.
    fn new(
        design: &Design,
        pulls: &Pulls,
        bridges: &[Bridges],
        clusters: &[usize],
        cells: usize,
    ) -> Result<Self> {
        Ok(Self {
            totals: clusters
                .iter()
                .map(|&count| Totals::for_scores(design, count))
                .collect::<Result<_>>()?,
            of_cells: Totals::for_scores(design, cells)?,
            shares: Shares::new(design.covariance, pulls, clusters)?,
            nesting: Nesting::new(design.covariance, clusters.iter().copied())?,
            bridges: bridges.to_vec(),
            spare: PaddedRows::default(),
        })
    }

    /// `clusters` are the rows' own in each way, and `cells` are theirs if there are two.
    fn add_rows(
        &mut self,
        mut chunk: Chunk,
        clusters: &[Vec<u32>],
        cells: Option<&[u32]>,
        design: &Design,
        pulls: &Pulls,
    ) -> Result<()> {
        let values =
            design.values(&chunk.span, &pulls.may_cross, std::mem::take(&mut self.spare))?;
        for (totals, clusters) in self.totals.iter_mut().zip(clusters) {
            totals.add_rows(clusters, &values, &chunk.factors)?;
        }
        if let Some(cells) = cells {
            self.of_cells.add_rows(cells, &values, &chunk.factors)?;
        }
        self.shares.add_rows(&chunk, clusters, &values, pulls)?;
        self.spare = values.by_row;
        let first = chunk.span.rows.start;
        let levels = design.all_levels(chunk.span)?;
        for bridges in &mut self.bridges {
            bridges.add_rows(&levels, &clusters[bridges.way])?;
        }
        if levels.len() < 2 {
            let weights = &chunk.weights;
            chunk.fitted.retain(|&i| design.singleton_level(first + i, weights[i]).is_some());
        }
        let count = design.covariance.state().levels.count();
        chunk.fitted.retain(|&i| levels.iter().all(|own| (own[i] as usize) < count));
        self.nesting.add_rows(&levels, clusters, &chunk.fitted)
    }

    /// `places` are where the other's clusters stand among ours, in each way, and `cells` where its cells do.
    fn add(&mut self, other: &Self, places: &[Vec<u32>], cells: &[u32]) -> Result<()> {
        for ((ours, theirs), places) in self.totals.iter_mut().zip(&other.totals).zip(places) {
            ours.add(theirs, places)?;
        }
        self.of_cells.add(&other.of_cells, cells)?;
        self.shares.add(&other.shares, places)?;
        for (ours, theirs) in self.bridges.iter_mut().zip(&other.bridges) {
            ours.add(theirs, &places[theirs.way])?;
        }
        self.nesting.add(&other.nesting, places)
    }
}

/// Adds some keys to a set, and returns their places there.
fn places_in<Key: std::hash::Hash + Eq>(
    set: &mut IndexSet<Key>,
    keys: impl ExactSizeIterator<Item = Key>,
) -> Result<Vec<u32>> {
    /// For each key, in the table as it doubles.
    const KEY_BYTES: usize = 64;
    require_memory(KEY_BYTES * keys.len())?;
    set.reserve(keys.len().saturating_sub(set.len()));
    Ok(keys.map(|key| u32::try_from(set.insert_full(key).0).unwrap_or(NO_KEY)).collect())
}

impl Clusterings {
    /// If the scores' sum `is_unbalanced`, even a level within one cluster adds to its total.
    pub fn of(
        scores: &Scores,
        groups: &[Table],
        is_unbalanced: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let design = scores.design;

        let readers = groups.iter().map(KeyReader::new).collect::<Result<Vec<_>>>()?;
        let counts: Vec<_> = readers.iter().map(|reader| reader.names.len()).collect();
        let mut has_lone_cells = false;
        let (cells, cells_of_rows) = match &readers[..] {
            [first, second] => {
                let weights = scores.rows.screen_unless_plain(workers)?;
                let first = clusters_of(first, 0..scores.rows.len(), &weights)?;
                let second = clusters_of(second, 0..scores.rows.len(), &weights)?;
                let (keys, cells) =
                    cells_of([&first, &second], [counts[0], counts[1]], scores.is_whole, workers)?;
                has_lone_cells =
                    first.iter().zip(&cells).any(|(&own, &cell)| own != NO_KEY && cell == NO_KEY);
                (keys, cells)
            }
            _ => Default::default(),
        };
        let only_lone = |chunk: &mut Chunk| {
            for factors in &mut chunk.factors {
                let rows = factors.iter_mut().zip(&cells_of_rows[chunk.span.rows.clone()]);
                rows.filter(|&(_, &cell)| cell != NO_KEY).for_each(|(factor, _)| *factor = 0.0);
            }
        };
        let lone_cells = has_lone_cells
            .then(|| {
                scores
                    .own_products(scores.targets(), true, only_lone, workers)?
                    .completed(design.covariance, workers)
            })
            .transpose()?;

        let can_tell =
            scores.is_whole && !is_unbalanced && design.covariance.elimination().is_some();
        let crossing = |reader| {
            if can_tell {
                find_crossing(design, reader, workers)
            } else {
                Ok(vec![true; design.categories.len()])
            }
        };
        let by_way = readers.iter().map(crossing).collect::<Result<Vec<_>>>()?;
        let bridges = Bridges::all(design.covariance, &by_way);
        let in_any_way = |category: usize| by_way.iter().any(|own| own[category]);
        let may_cross: Vec<_> = (0..design.categories.len()).map(in_any_way).collect();
        // Batches can't tell how large a cluster is.
        let is_watched = scores.is_whole && !design.categories.is_empty();
        let largest = if is_watched { largest_share(&readers, scores.rows.len())? } else { 1.0 };
        let pulls = Pulls::new(design, &may_cross, largest)?;
        if pulls.may_cross.contains(&true) {
            // Otherwise each thread would work it out.
            design.covariance.taken_by_levels()?;
        }
        let no_sums = || ClusterSums::new(design, &pulls, &bridges, &counts, cells.len());
        let add_rows = |sums: &mut ClusterSums, chunk: Chunk| {
            let rows = chunk.span.rows.clone();
            let clusters =
                readers.iter().map(|reader| clusters_of(reader, rows.clone(), &chunk.weights));
            let clusters = clusters.collect::<Result<Vec<_>>>()?;
            sums.add_rows(chunk, &clusters, cells_of_rows.get(rows), design, &pulls)
        };
        let same = |count: usize| (0..NO_KEY).take(count).collect::<Vec<_>>();
        let places: Vec<_> = counts.iter().copied().map(same).collect();
        let add = |sums: &mut ClusterSums, other: ClusterSums| {
            sums.add(&other, &places, &same(cells.len()))
        };
        let slots =
            counts.iter().sum::<usize>() + cells.len() + design.covariance.state().levels.count();
        let sums = scores.sum_in_parts(slots, no_sums, add_rows, add, workers)?;
        let way = |(reader, labels): (KeyReader, &Table)| Way {
            name: labels.labels.iter().flatten().next().map(|label| label.text().into_owned()),
            clusters: reader.names,
        };
        Ok(Self {
            ways: readers.into_iter().zip(groups).map(way).collect(),
            cells,
            lone_cells,
            sums,
        })
    }

    pub fn add(&mut self, other: &Self) -> Result<()> {
        let mut places = Vec::new();
        for (ours, theirs) in self.ways.iter_mut().zip(&other.ways) {
            places.push(places_in(&mut ours.clusters, theirs.clusters.iter().cloned())?);
        }
        let cells =
            other.cells.iter().map(|&[a, b]| [places[0][a as usize], places[1][b as usize]]);
        let cells = places_in(&mut self.cells, cells)?;
        self.sums.add(&other.sums, &places, &cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::workers;

    #[test]
    fn rows_share_a_cell_only_if_they_share_both_clusters() {
        const NONE: u32 = NO_KEY;
        let ways: [&[u32]; 2] = [&[1, 0, NONE, 1, 0, 1, 0], &[0, 0, NONE, 1, 0, 0, 0]];
        let (keys, cells) = cells_of(ways, [2, 2], true, &workers()).unwrap();
        assert_eq!(Vec::from_iter(keys), [[0, 0], [1, 0]]);
        assert_eq!(cells, [1, 0, NONE, NONE, 0, 1, 0]);
        let (keys, cells) = cells_of(ways, [2, 2], false, &workers()).unwrap();
        assert_eq!(Vec::from_iter(keys), [[0, 0], [1, 0], [1, 1]]);
        assert_eq!(cells, [1, 0, NONE, 2, 0, 1, 0]);
    }
}
