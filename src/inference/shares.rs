//! Finds the clusters that may decide a coefficient by themselves, beside eliminated levels.
//!
//! With the effects of a category that crosses the clusters out, a combination that lay within one
//! cluster no longer does. But most of some coefficient's variance is then in that cluster, or in
//! the levels that it outweighs the others in. Only a fit without it can tell.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::Design;
use super::meat::Meat;
use super::nesting::Membership;
use super::scores::Chunk;
use super::totals::{Totals, Values};
use crate::error::{Result, zeros};
use crate::kernels::squared_products;
use crate::table::NO_KEY;

/// A cluster with over five eighths of a level's weight leads the vote by this share of it...
const LEAST_LEAD: f64 = 0.25;
/// ...and any other keeps more than this share of the variance that lay within it.
const SUSPECT_SHARE: f64 = 1.0 / 3.0;

/// Of some kept coefficients' classical variances.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shares {
    /// Their places among all the coefficients.
    places: Vec<usize>,
    /// For each way.
    of_clusters: Vec<Totals>,
    of_levels: Totals,
    votes: Vec<Votes>,
}

/// For each level, the cluster that leads a vote by weight (Boyer and Moore 1991).
#[derive(Clone, Serialize, Deserialize)]
struct Votes {
    leaders: Vec<u32>,
    leads: Vec<f64>,
}

impl Votes {
    /// Each vote is a level, a cluster and a weight.
    fn cast(&mut self, votes: impl Iterator<Item = (usize, u32, f64)>) {
        let leaders = &mut self.leaders[..];
        let leads = &mut self.leads[..leaders.len()];
        for (level, cluster, weight) in votes {
            let Some(leader) = leaders.get_mut(level) else { continue };
            // No branch could be predicted here.
            let against = u64::from(*leader != cluster) << 63;
            let lead = leads[level] + f64::from_bits(weight.to_bits() ^ against);
            *leader = std::hint::select_unpredictable(lead < 0.0, cluster, *leader);
            leads[level] = lead.abs();
        }
    }
}

/// What the shares are worked out from.
pub struct Pulls {
    /// Those of the coefficients that may have errors. There are none if no eliminated category crosses.
    places: Vec<usize>,
    /// Takes a centred row to its pull on each of those, in units of that one's error. Rows of zeros pad it
    /// to whole vectors.
    matrix: Mat<f64>,
    /// For each eliminated category, whether some level of it may lie in several clusters.
    pub may_cross: Vec<bool>,
}

impl Pulls {
    /// It is known of every category whether it `may_cross`. If not, its levels have no errors.
    pub fn new(design: &Design, may_cross: &[bool]) -> Self {
        let Covariance { inverse, reduction, .. } = design.covariance;
        let of_members: Vec<_> =
            design.covariance.members().iter().map(|own| may_cross[own.category]).collect();
        let place_of = |at: usize| reduction.kept[inverse.basis[at]];
        let may_have_error = |&at: &usize| {
            reduction.roles.layout.category_at(place_of(at)).is_none_or(|own| may_cross[own])
        };
        let rank = if of_members.contains(&true) { inverse.rank() } else { 0 };
        let watched: Vec<_> = (0..rank).filter(may_have_error).collect();

        let root = inverse.root.subcols(0, rank);
        let covariance = root.transpose() * root;
        let mut matrix = Mat::zeros(watched.len().next_multiple_of(4), design.size());
        for (at, &j) in inverse.basis.iter().enumerate() {
            for (row, &i) in watched.iter().enumerate() {
                matrix[(row, 1 + j)] = covariance[(i, at)] / covariance[(i, i)].sqrt();
            }
        }
        Self { places: watched.into_iter().map(place_of).collect(), matrix, may_cross: of_members }
    }
}

impl Shares {
    /// `clusters` has the count in each way.
    pub fn new(covariance: &Covariance, pulls: &Pulls, clusters: &[usize]) -> Result<Self> {
        let size = pulls.matrix.nrows();
        let levels = if size > 0 { covariance.state().levels.count() } else { 0 };
        let no_votes = |_| Ok(Votes { leaders: zeros(levels)?, leads: zeros(levels)? });
        Ok(Self {
            places: pulls.places.clone(),
            of_clusters: clusters
                .iter()
                .map(|&count| Totals::zeros(count, 1, size))
                .collect::<Result<_>>()?,
            of_levels: Totals::zeros(levels, 1, size)?,
            votes: clusters.iter().map(no_votes).collect::<Result<_>>()?,
        })
    }

    /// `clusters` are the rows' own in each way.
    pub fn add_rows(
        &mut self,
        chunk: &Chunk,
        clusters: &[Vec<u32>],
        values: &Values,
        pulls: &Pulls,
    ) -> Result<()> {
        if pulls.matrix.nrows() == 0 {
            return Ok(());
        }
        let count = chunk.weights.len();
        let mut squares = zeros(pulls.matrix.nrows() * count)?;
        // A row that doesn't count may hold NaN.
        squared_products(pulls.matrix.as_ref(), &values.by_row, &mut squares);
        let squares = Values::from(squares);
        let weights = std::slice::from_ref(&chunk.weights);
        for (shares, clusters) in self.of_clusters.iter_mut().zip(clusters) {
            shares.add_rows(clusters, &squares, weights)?;
        }
        for (levels, _) in chunk.span.levels.iter().zip(&pulls.may_cross).filter(|own| *own.1) {
            self.of_levels.add_rows(levels, &squares, weights)?;
            for (votes, clusters) in self.votes.iter_mut().zip(clusters) {
                let rows = levels.iter().zip(clusters).zip(&chunk.weights);
                votes.cast(
                    rows.map(|((&level, &cluster), &weight)| (level as usize, cluster, weight)),
                );
            }
        }
        Ok(())
    }

    /// `places` are where the other's clusters stand among ours, in each way.
    pub fn add(&mut self, other: &Self, places: &[Vec<u32>]) -> Result<()> {
        let same: Vec<_> = (0..NO_KEY).take(self.of_levels.clusters).collect();
        self.of_levels.add(&other.of_levels, &same)?;
        for (way, places) in places.iter().enumerate() {
            self.of_clusters[way].add(&other.of_clusters[way], places)?;
            let Votes { leaders, leads } = &other.votes[way];
            let led = (0..leads.len()).filter(|&level| leads[level] > 0.0);
            self.votes[way]
                .cast(led.map(|level| (level, places[leaders[level] as usize], leads[level])));
        }
        Ok(())
    }

    /// The clusters of one way that are worth a fit without them.
    pub fn suspects(
        &self,
        way: usize,
        membership: &Membership,
        meat: &Meat,
        covariance: &Covariance,
    ) -> Vec<usize> {
        let members = covariance.members().iter();
        let crossing: Vec<_> = members.filter(|member| !membership.nests(&member.levels)).collect();
        if crossing.is_empty() || self.places.is_empty() {
            return Vec::new();
        }
        let weights = &covariance.state().levels.weights.hi;
        let Votes { leaders, leads } = &self.votes[way];
        let mut shares = self.of_clusters[way].clone();
        for level in crossing.into_iter().flat_map(|member| member.levels.clone()) {
            if membership.is_shared(level) && leads[level] > LEAST_LEAD * weights[level] {
                shares.add_to(leaders[level] as usize, self.of_levels.of(level, 0));
            }
        }
        let has_error = |&place: &usize| meat.hides(&[(1 + place, 1.0)]).is_none();
        let have_errors: Vec<_> = self.places.iter().map(has_error).collect();
        let is_suspect = |&cluster: &usize| {
            let mut shares = shares.of(cluster, 0).iter().zip(&have_errors);
            shares.any(|(&share, &has_error)| has_error && share > SUSPECT_SHARE)
        };
        (0..shares.clusters).filter(is_suspect).collect()
    }
}
