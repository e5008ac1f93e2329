//! The sums for clustered errors, one way or two (Cameron, Gelbach and Miller 2011).

use std::hash::Hash;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::design::Design;
use super::nesting::Nesting;
use super::products::OwnProducts;
use super::scores::{Chunk, Scores};
use super::totals::{Totals, Values};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::Workers;
use crate::table::{IndexSet, Keys, NO_KEY, Name, Table};

#[derive(Clone, Serialize, Deserialize)]
pub struct Clusterings {
    pub ways: Vec<Way>,
    pub nesting: Nesting,
    /// With two ways, the rows that share both their clusters.
    pub cells: Clusters<[u32; 2]>,
    /// Of the rows that are known to be alone in their cells.
    pub lone_cells: Option<OwnProducts>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Way {
    /// Of the column of labels.
    pub name: Option<String>,
    pub clusters: Clusters<Name>,
    /// Beside eliminated levels, each cluster's share of each kept coefficient's classical variance.
    pub shares: Totals,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Clusters<Key: Hash + Eq> {
    pub keys: IndexSet<Key>,
    pub totals: Totals,
}

/// What one chunk adds.
struct Terms {
    chunk: Chunk,
    values: Values,
    shares: Values,
    /// In every category.
    levels: Vec<Vec<u32>>,
}

impl<Key: Hash + Eq> Clusters<Key> {
    fn new(keys: IndexSet<Key>, design: &Design) -> Result<Self> {
        Ok(Self { totals: Totals::for_scores(design, keys.len())?, keys })
    }

    /// Adds the other's clusters, each under its key here. Returns their places.
    fn add(&mut self, other: &Self, key: impl Fn(&Key) -> Key) -> Result<Vec<u32>> {
        require_memory(64 * other.keys.len())?;
        let place = |own: &Key| u32::try_from(self.keys.insert_full(key(own)).0).unwrap_or(NO_KEY);
        let places: Vec<_> = other.keys.iter().map(place).collect();
        self.totals.add(&other.totals, &places, self.keys.len()).map(|()| places)
    }
}

/// Each way's clusters, among the rows that count.
pub fn keys_of(scores: &Scores, groups: &[Table], workers: &Workers) -> Result<Vec<Keys>> {
    let weights = scores.rows.screen_unless_plain(workers)?;
    let counts = |row: usize| weights.get(row).is_none_or(|&weight| weight > 0.0);
    groups.iter().map(|labels| Keys::of(labels, "groups", counts, workers)).collect()
}

/// Numbers the cells. If these are all the rows, those alone in their cells get `NO_KEY`.
fn cells_of(
    first: &[u32],
    second: &[u32],
    is_whole: bool,
    workers: &Workers,
) -> Result<(IndexSet<[u32; 2]>, Vec<u32>)> {
    let mut sorted = zeros::<u64>(first.len())?;
    let packed = |row: usize| u64::from(first[row]) << 32 | u64::from(second[row]);
    sorted.iter_mut().enumerate().for_each(|(row, cell)| *cell = packed(row));
    let sorted = workers.opaque(100 * first.len(), move || {
        sorted.sort_unstable();
        sorted
    })?;
    let shared = sorted.chunk_by(u64::eq).filter(|rows| rows.len() > usize::from(is_whole));
    require_memory(64 * shared.clone().count())?;
    #[allow(clippy::cast_possible_truncation)] // They are being unpacked.
    let keys = shared.map(|rows| [(rows[0] >> 32) as u32, rows[0] as u32]);
    let keys: IndexSet<_> = keys.filter(|key| key[0] != NO_KEY).collect();
    let mut cells = zeros(first.len())?;
    for (row, cell) in cells.iter_mut().enumerate() {
        let place = keys.get_index_of(&[first[row], second[row]]);
        *cell = place.and_then(|place| u32::try_from(place).ok()).unwrap_or(NO_KEY);
    }
    Ok((keys, cells))
}

/// Takes a centred row to its pull on each coefficient of the basis, in units of that one's error.
fn pulls_of(design: &Design) -> Mat<f64> {
    let inverse = &design.covariance.inverse;
    if design.covariance.elimination().is_none() {
        return Mat::zeros(0, design.size());
    }
    let covariance = inverse.root.transpose() * &inverse.root;
    let mut pulls = Mat::zeros(inverse.rank(), design.size());
    for (place, &j) in inverse.basis.iter().enumerate() {
        for i in 0..inverse.rank() {
            pulls[(i, 1 + j)] = covariance[(i, place)] / covariance[(i, i)].sqrt();
        }
    }
    pulls
}

impl Terms {
    fn of(mut chunk: Chunk, design: &Design, pulls: &Mat<f64>) -> Result<Self> {
        let rows = chunk.span.rows.clone();
        let values = design.values(&chunk.span)?;
        let mut shares = Vec::new();
        if pulls.nrows() > 0 {
            let centred =
                MatRef::from_column_major_slice(&values.by_row, design.size(), rows.len());
            let product = pulls * centred;
            shares.reserve(pulls.nrows() * rows.len());
            for i in 0..rows.len() {
                shares.extend(product.col_as_slice(i).iter().map(|pull| pull * pull));
            }
        }
        let read = design.categories.iter().map(|category| category.columns_of_rows(rows.clone()));
        let levels: Vec<_> = read.collect::<Result<_>>()?;
        if levels.len() < 2 {
            let weights = &chunk.weights;
            chunk.fitted.retain(|&i| design.singleton_level(rows.start + i, weights[i]).is_some());
        }
        let count = design.covariance.state().levels.count();
        chunk.fitted.retain(|&i| levels.iter().all(|own| (own[i] as usize) < count));
        Ok(Self { chunk, values, shares: shares.into(), levels })
    }
}

impl Clusterings {
    pub fn of(scores: &Scores, groups: &[Table], workers: &Workers) -> Result<Self> {
        let design = scores.design;
        let pulls = pulls_of(design);
        let mut ways = Vec::new();
        let mut places = Vec::new();
        for (Keys { names, of_rows }, labels) in
            keys_of(scores, groups, workers)?.into_iter().zip(groups)
        {
            ways.push(Way {
                name: labels.labels.iter().flatten().next().map(|label| label.text().into_owned()),
                shares: Totals::zeros(names.len(), 1, pulls.nrows())?,
                clusters: Clusters::new(names, design)?,
            });
            places.push(of_rows);
        }
        let (keys, cells_of_rows) = match &places[..] {
            [first, second] => cells_of(first, second, scores.is_whole, workers)?,
            _ => Default::default(),
        };
        let mut cells = Clusters::new(keys, design)?;
        let only_lone = |chunk: &mut Chunk| {
            for factors in &mut chunk.factors {
                let rows = factors.iter_mut().zip(&cells_of_rows[chunk.span.rows.clone()]);
                rows.filter(|&(_, &cell)| cell != NO_KEY).for_each(|(factor, _)| *factor = 0.0);
            }
        };
        let lone_cells = (ways.len() > 1 && scores.is_whole)
            .then(|| scores.own_products(scores.targets(), true, only_lone, workers))
            .transpose()?;
        let counts = ways.iter().map(|way| way.clusters.keys.len());
        let mut nesting = Nesting::new(design.covariance, counts)?;
        let add = |Terms { chunk, values, shares, levels }| {
            let rows = chunk.span.rows;
            let clusters: Vec<_> = places.iter().map(|all| &all[rows.clone()]).collect();
            for (way, clusters) in ways.iter_mut().zip(&clusters) {
                way.clusters.totals.add_rows(clusters, &values, &chunk.factors)?;
                way.shares.add_rows(clusters, &shares, std::slice::from_ref(&chunk.weights))?;
            }
            if let Some(own) = cells_of_rows.get(rows) {
                cells.totals.add_rows(own, &values, &chunk.factors)?;
            }
            nesting.add_rows(&levels, &clusters, &chunk.fitted)
        };
        scores.pass(0, |chunk| Terms::of(chunk, design, &pulls), add, workers)?;
        Ok(Self { ways, nesting, cells, lone_cells })
    }

    pub fn add(&mut self, other: &Self) -> Result<()> {
        let mut places = Vec::new();
        for (ours, theirs) in self.ways.iter_mut().zip(&other.ways) {
            let own = ours.clusters.add(&theirs.clusters, Name::clone)?;
            ours.shares.add(&theirs.shares, &own, ours.clusters.keys.len())?;
            places.push(own);
        }
        self.cells.add(&other.cells, |&[a, b]| [places[0][a as usize], places[1][b as usize]])?;
        self.nesting.add(&other.nesting, &places)
    }
}
