//! The sums for clustered errors, one way or two (Cameron, Gelbach and Miller 2011).

use std::hash::Hash;

use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::homes::Homes;
use super::scores::{Chunk, Scores};
use super::{Covariance, Meat};
use crate::data::{Batch, IndexSet, Keys, NO_KEY, Name};
use crate::error::{Result, reserve, zeros};
use crate::kernels::{Cells, ColumnsMut, Triangle, Workers, add_to_slots};
use crate::model::Schema;
use crate::moments::raw_products;
use crate::settings::Settings;

#[derive(Clone, Serialize, Deserialize)]
pub struct Clusterings {
    targets: usize,
    ways: Vec<(Clusters<Name>, Homes)>,
    /// With two ways, the rows that share both their clusters.
    cells: Clusters<[u32; 2]>,
    /// The products of the rows that are known to be alone in their cells, for each target.
    lone_cells: Vec<Triangle>,
}

/// Each cluster's total score, for one target after another.
#[derive(Clone, Serialize, Deserialize)]
struct Clusters<Key: Hash + Eq> {
    keys: IndexSet<Key>,
    width: usize,
    sums: Vec<f64>,
}

impl<Key: Hash + Eq> Clusters<Key> {
    fn zeros(keys: IndexSet<Key>, width: usize) -> Result<Self> {
        Ok(Self { sums: zeros(keys.len().saturating_mul(width))?, keys, width })
    }

    /// `centred` is held by row.
    fn add_rows(&mut self, clusters: &[u32], centred: &[f64], factors: &[Vec<f64>]) {
        let size = centred.len() / clusters.len();
        for (target, factors) in factors.iter().enumerate() {
            let sums = &mut self.sums[(target * size).min(self.keys.len() * self.width)..];
            add_to_slots(sums, self.width, clusters, factors, centred);
        }
    }

    /// Adds the other's clusters, each under its key here. Returns their places.
    fn add(&mut self, other: &Self, key: impl Fn(&Key) -> Key) -> Result<Vec<u32>> {
        reserve(&mut self.sums, other.sums.len())?;
        let add_one = |(own, terms): (&Key, &[f64])| {
            let place = self.keys.insert_full(key(own)).0;
            self.sums.resize(self.keys.len() * self.width, 0.0);
            self.sums[place * self.width..]
                .iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += term);
            u32::try_from(place).unwrap_or(NO_KEY)
        };
        Ok(other.keys.iter().zip(other.sums.chunks_exact(other.width)).map(add_one).collect())
    }

    fn products(
        &self,
        target: usize,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<Triangle> {
        let size = covariance.gram.size() + 1;
        let sums = ArrayView2::from_shape((self.keys.len(), self.width), &self.sums)
            .expect("it was sized so");
        let own = sums.slice_axis(Axis(1), (target * size..(target + 1) * size).into());
        raw_products(own, !covariance.is_well_conditioned(), workers)
    }
}

/// Numbers the cells. If these are all the rows, those alone in their cells get `NO_KEY`.
fn cells_of(
    first: &[u32],
    second: &[u32],
    is_whole: bool,
    workers: &Workers,
) -> Result<(IndexSet<[u32; 2]>, Vec<u32>)> {
    let (mut sorted, mut cells) = (zeros::<u64>(first.len())?, zeros(first.len())?);
    let packed = |row: usize| u64::from(first[row]) << 32 | u64::from(second[row]);
    sorted.iter_mut().enumerate().for_each(|(row, cell)| *cell = packed(row));
    let sorted = workers.opaque(100 * first.len(), move || {
        sorted.sort_unstable();
        sorted
    })?;
    let shared = sorted.chunk_by(u64::eq).filter(|rows| rows.len() > usize::from(is_whole));
    #[allow(clippy::cast_possible_truncation)] // They are being unpacked.
    let keys: IndexSet<_> = shared
        .map(|rows| [(rows[0] >> 32) as u32, rows[0] as u32])
        .filter(|key| key[0] != NO_KEY)
        .collect();
    for (row, cell) in cells.iter_mut().enumerate() {
        let place = keys.get_index_of(&[first[row], second[row]]);
        *cell = place.and_then(|place| u32::try_from(place).ok()).unwrap_or(NO_KEY);
    }
    Ok((keys, cells))
}

impl Clusterings {
    pub fn of(
        scores: &Scores,
        (batch, schema): (&Batch, &Schema),
        workers: &Workers,
    ) -> Result<Self> {
        let (design, targets, is_whole) = (scores.design, scores.targets(), scores.is_whole);
        let weights = scores.rows.screen_unless_plain(workers)?;
        let counts = |row: usize| weights.get(row).is_none_or(|&weight| weight > 0.0);
        let (size, mut ways, mut places) = (design.x().columns() + 1, Vec::new(), Vec::new());
        for groups in &batch.groups {
            let Keys { names, of_rows } = Keys::of(groups, "groups", counts, workers)?;
            let homes = Homes::of(design.source, schema, &of_rows, workers)?;
            ways.push((Clusters::zeros(names, targets * size)?, homes));
            places.push(of_rows);
        }
        let (mut cells, mut lone_cells) =
            (Clusters::zeros(IndexSet::default(), targets * size)?, Vec::new());
        let mut of_rows = Vec::new();
        if let [first, second] = &places[..] {
            let keys;
            (keys, of_rows) = cells_of(first, second, is_whole, workers)?;
            cells = Clusters::zeros(keys, targets * size)?;
            if is_whole {
                lone_cells = scores.own_products(|row| of_rows[row] == NO_KEY, workers)?;
            }
        }
        let by_row = |chunk: Chunk| {
            let (mut values, origin) =
                (vec![0.0; chunk.rows.len() * size], vec![0.0; chunk.rows.len()]);
            let out = ColumnsMut { values: &mut values, stride: size };
            design.centred(chunk.rows.clone())?.view().read(0..size, 0, &origin, out);
            Ok((chunk, values))
        };
        let add = |(Chunk { rows, factors, .. }, centred): (Chunk, Vec<f64>)| {
            for ((clusters, _), places) in ways.iter_mut().zip(&places) {
                clusters.add_rows(&places[rows.clone()], &centred, &factors);
            }
            of_rows.get(rows).inspect(|places| cells.add_rows(places, &centred, &factors));
        };
        scores.pass(0, by_row, add, workers)?;
        Ok(Self { targets, ways, cells, lone_cells })
    }

    pub fn add(&mut self, other: &Self) -> Result<()> {
        let mut places = Vec::new();
        for ((clusters, homes), (theirs, their_homes)) in self.ways.iter_mut().zip(&other.ways) {
            let own = clusters.add(theirs, Name::clone)?;
            homes.add(their_homes, &own);
            places.push(own);
        }
        self.cells
            .add(&other.cells, |&[a, b]| [places[0][a as usize], places[1][b as usize]])
            .map(drop)
    }

    pub fn finish(
        &self,
        meat: &mut Meat,
        (schema, settings): (&Schema, &Settings),
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<()> {
        for target in 0..self.targets {
            let mut products = self.ways[0].0.products(target, covariance, workers)?;
            if let Some((second, _)) = self.ways.get(1) {
                products.add(&second.products(target, covariance, workers)?);
                products.subtract(&self.cells.products(target, covariance, workers)?);
                self.lone_cells.get(target).inspect(|lone| products.subtract(lone));
            }
            meat.products.push(products);
        }
        let homes: Vec<_> = self.ways.iter().map(|(_, homes)| homes).collect();
        meat.clusters = self.ways.iter().map(|(clusters, _)| clusters.keys.len()).collect();
        meat.parameters =
            super::homes::parameters(&homes, (schema, settings), covariance, workers)?;
        meat.confined = homes.iter().flat_map(|homes| homes.blind(schema, settings)).collect();
        Ok(())
    }
}
