//! Finds the clusters that may decide a coefficient by themselves, beside eliminated levels.
//!
//! With the effects of a category that crosses the clusters out, a combination that lay within one
//! cluster no longer does. But most of some coefficient's variance is then in that cluster, or in
//! the levels that it outweighs the others in. Or it has more rows than the fit has to spare.
//! Only a fit without it can tell.

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::Design;
use super::meat::Meat;
use super::nesting::Membership;
use super::scores::Chunk;
use super::totals::{Totals, Values};
use crate::error::{Result, zeros};
use crate::kernels::{PaddedRows, fetch_slot_ahead};
use crate::table::NO_KEY;

/// A cluster with over five eighths of a level's weight leads the vote by this share of it...
const LEAST_LEAD: f64 = 0.25;
/// ...and any other keeps more than this share of the variance that lay within it.
const SUSPECT_SHARE: f64 = 1.0 / 3.0;

/// A number whose variance the others inflate by more has its own squares watched too. Its coefficient's variance
/// is mostly that of their differences, and can hide a sum that lies within one cluster.
const MOST_INFLATION: f64 = 1.05;

/// Of some kept coefficients' classical variances.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shares {
    /// Their places among all the coefficients.
    places: Vec<usize>,
    /// For each way.
    of_clusters: Vec<Totals>,
    /// For each way, and each level.
    votes: Vec<Vec<Vote>>,
}

/// The cluster that leads a level's vote by weight (Boyer and Moore 1991).
#[derive(Clone, Copy, Zeroable, Serialize, Deserialize)]
struct Vote {
    leader: u32,
    lead: f64,
    /// At least the level's share of any one variance. One number spares many levels a sum for each coefficient.
    share: f64,
}

impl Vote {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        // No branch could be predicted here.
        let against = u64::from(self.leader != other.leader) << 63;
        let lead = self.lead + f64::from_bits(other.lead.to_bits() ^ against);
        self.leader = std::hint::select_unpredictable(lead < 0.0, other.leader, self.leader);
        self.lead = lead.abs();
        self.share += other.share;
    }
}

enum Gauge {
    /// A centred row times this is its pull on each coefficient, in units of that one's error.
    Each(PaddedRows),
    /// The row's squares times these add up to at least its share of any combination's variance. That one
    /// number stands for every coefficient, and costs no product with a matrix.
    Bound(PaddedRows),
}

/// What the shares are worked out from.
pub struct Pulls {
    /// Those of the coefficients that may have errors, and then of the inflated numbers. There are none if no eliminated category crosses.
    places: Vec<usize>,
    gauge: Gauge,
    /// For each eliminated category, whether some level of it may lie in several clusters.
    pub may_cross: Vec<bool>,
}

impl Pulls {
    /// It is known of every category whether it `may_cross`. If not, its levels have no errors.
    /// The `largest` cluster has about this share of the rows.
    pub fn new(design: &Design, may_cross: &[bool], largest: f64) -> Result<Self> {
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
        let norm = |at: usize| design.covariance.gram().norm(inverse.basis[at]);
        let is_inflated = |&at: &usize| covariance[(at, at)] * norm(at).powi(2) > MOST_INFLATION;
        let is_number = |&at: &usize| reduction.roles.layout.category_at(place_of(at)).is_none();
        // A matrix is no larger than the diagonal of its rows' absolute sums (Gershgorin).
        let bound = |at: usize| {
            (0..rank).map(|i| covariance[(i, at)].abs() * norm(i) * norm(at)).sum::<f64>()
        };
        let total: f64 = (0..rank).map(bound).sum();
        if rank > 0 && (0..rank).all(|at| is_number(&at)) && total * largest <= SUSPECT_SHARE / 2.0
        {
            let mut scales = PaddedRows::zeros(1, design.size())?;
            for (at, &j) in inverse.basis.iter().enumerate() {
                scales.row_mut(0)[1 + j] = bound(at) / norm(at).powi(2);
            }
            // No number is hidden before the audit, so the first can stand for them all.
            return Ok(Self {
                places: vec![place_of(0)],
                gauge: Gauge::Bound(scales),
                may_cross: of_members,
            });
        }
        let inflated: Vec<_> = (0..rank).filter(is_number).filter(is_inflated).collect();
        let mut matrix = PaddedRows::zeros(design.size(), watched.len() + inflated.len())?;
        for (at, &j) in inverse.basis.iter().enumerate() {
            for (pull, &i) in matrix.row_mut(1 + j).iter_mut().zip(&watched) {
                *pull = covariance[(i, at)] / covariance[(i, i)].sqrt();
            }
        }
        for (column, &at) in (watched.len()..).zip(&inflated) {
            matrix.row_mut(1 + inverse.basis[at])[column] = norm(at).recip();
        }
        let places = watched.into_iter().chain(inflated).map(place_of).collect();
        Ok(Self { places, gauge: Gauge::Each(matrix), may_cross: of_members })
    }
}

fn weighted(mut shares: Vec<f64>, weights: &[f64]) -> Vec<f64> {
    for (share, &weight) in shares.iter_mut().zip(weights) {
        // A row that doesn't count may hold anything.
        *share = if weight > 0.0 { *share * weight } else { 0.0 };
    }
    shares
}

impl Shares {
    /// `clusters` has the count in each way.
    pub fn new(covariance: &Covariance, pulls: &Pulls, clusters: &[usize]) -> Result<Self> {
        let size = pulls.places.len();
        let levels = if size > 0 { covariance.state().levels.count() } else { 0 };

        Ok(Self {
            places: pulls.places.clone(),
            of_clusters: clusters
                .iter()
                .map(|&count| Totals::zeros(count, 1, size))
                .collect::<Result<_>>()?,
            votes: clusters.iter().map(|_| zeros(levels)).collect::<Result<_>>()?,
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
        if self.places.is_empty() {
            return Ok(());
        }
        let ways = self.of_clusters.iter_mut().zip(clusters);
        let largest = match &pulls.gauge {
            Gauge::Each(matrix) => {
                let squares = Values::from(values.by_row.squared_products(matrix)?);
                for (shares, clusters) in ways {
                    shares.add_rows(clusters, &squares, std::slice::from_ref(&chunk.weights))?;
                }
                weighted(squares.by_row.maxima(), &chunk.weights)
            }
            Gauge::Bound(scales) => {
                let bounds = weighted(values.by_row.scaled_squares(scales), &chunk.weights);
                ways.for_each(|(shares, clusters)| shares.add_numbers(clusters, &bounds));
                bounds
            }
        };
        for (levels, _) in chunk.span.levels.iter().zip(&pulls.may_cross).filter(|own| *own.1) {
            for (votes, clusters) in self.votes.iter_mut().zip(clusters) {
                let votes = &mut votes[..];
                let rows = clusters.iter().zip(&chunk.weights).zip(&largest);
                for (i, (&level, ((&leader, &lead), &share))) in levels.iter().zip(rows).enumerate()
                {
                    fetch_slot_ahead(votes, levels, i);
                    if let Some(vote) = votes.get_mut(level as usize) {
                        vote.add(Vote { leader, lead, share });
                    }
                }
            }
        }
        Ok(())
    }

    /// `places` are where the other's clusters stand among ours, in each way.
    pub fn add(&mut self, other: &Self, places: &[Vec<u32>]) -> Result<()> {
        for (way, places) in places.iter().enumerate() {
            self.of_clusters[way].add(&other.of_clusters[way], places)?;
            for (ours, &theirs) in self.votes[way].iter_mut().zip(&other.votes[way]) {
                let leader = places.get(theirs.leader as usize).copied().unwrap_or(NO_KEY);
                ours.add(Vote { leader, ..theirs });
            }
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
        let shares = &self.of_clusters[way];
        let mut of_levels = vec![0.0; shares.clusters];
        for level in crossing.into_iter().flat_map(|member| member.levels.clone()) {
            let Vote { leader, lead, share } = self.votes[way][level];
            if membership.is_shared(level) && lead > LEAST_LEAD * weights[level] {
                of_levels[leader as usize] += share;
            }
        }
        let has_error = |&place: &usize| meat.hides(&[(1 + place, 1.0)]).is_none();
        let have_errors: Vec<_> = self.places.iter().map(has_error).collect();
        let has_large_share = |cluster: usize| {
            let mut shares = shares.of(cluster, 0).iter().zip(&have_errors);
            shares
                .any(|(&share, &has_error)| has_error && share + of_levels[cluster] > SUSPECT_SHARE)
        };
        let is_needed = |cluster: usize| membership.rows[cluster] > covariance.df_resid;
        (0..shares.clusters).filter(|&own| has_large_share(own) || is_needed(own)).collect()
    }
}
