//! The passes over the rows that robust errors take. Their sums add up, so any source can run them.
//!
//! The first sums the scores. An `Audit` follows only if those leave a doubt.
//! Errors over time may first need a pass for the calendar.
//!
//! Driscoll and Kraay's (1998) errors are clustered by time, with the clusters' totals then summed
//! over windows of time.

use serde::{Deserialize, Serialize};

use super::audit::{Audit, Audited, Suspects, split};
use super::calendar::{Calendar, other_rows};
use super::clusters::{ClusterSums, Clusterings};
use super::confined::{self, Marks};
use super::covariance::Covariance;
use super::design::Design;
use super::errors::Inference;
use super::meat::{Cause, LevelMeat, Meat, Panel};
use super::products::{OwnProducts, about_the_centre};
use super::scores::Scores;
use super::serial::Serial;
use super::tally::Tally;
use crate::error::{Error, Result};
use crate::kernels::{Triangle, TwoWord, Workers};
use crate::settings::{Cov, Unseen};
use crate::table::{Batch, Rows};

/// One audit gathers so many states without some clusters.
const MOST_LEFT_OUT: usize = 16;

/// Other machines need only what it asks of the rows.
#[derive(Default, Serialize, Deserialize)]
pub struct ErrorPass {
    /// With instruments, the first stage's passes mostly serve the second too. If not, its own come after them.
    pub is_second_stage: bool,
    /// Whether the scores may not add up to 0 along each column, as a quantile's don't.
    is_unbalanced: bool,
    calendar: Option<Box<Calendar>>,
    audit: Option<Audit>,
    #[serde(skip)]
    meat: Option<Meat>,
    #[serde(skip)]
    waiting: Vec<Suspects>,
}

pub enum Next {
    Pass(ErrorPass),
    Done(Meat),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ErrorSums {
    tally: Tally,
    sums: PassSums,
}

#[derive(Clone, Serialize, Deserialize)]
enum PassSums {
    Own(OwnProducts),
    Dated(Box<Calendar>),
    Serial(Box<Serial>),
    Clustered(Box<Clusterings>),
    Audited(Box<Audited>),
}

impl ErrorPass {
    pub fn of_working_fit(is_unbalanced: bool) -> Self {
        Self { is_unbalanced, ..Self::default() }
    }

    pub fn of_second_stage() -> Self {
        Self { is_second_stage: true, ..Self::default() }
    }

    /// The sums over a batch, which `is_whole` if it is the one that the fit read.
    pub fn over(
        &self,
        batch: &Batch,
        is_whole: bool,
        inference: &Inference,
        workers: &Workers,
    ) -> Result<ErrorSums> {
        let Inference { covariance, coding, settings, .. } = inference;

        let is_jackknife = settings.cov == Cov::Hc3;
        if is_jackknife {
            covariance.require_leverage("cov=\"HC3\"", workers)?;
        }
        let design = &Design::new(covariance, coding, &batch.x, Unseen::Nan)?;
        let rows = &Rows::new(batch, settings.missing, workers)?.with_x(Some(design.x()));
        let has_labels = batch.times.is_some() || !batch.groups.is_empty();
        let needs_calendar =
            settings.cov.is_over_time() && (has_labels || coding.schema.has_any_dates());
        if needs_calendar && self.calendar.is_none() {
            let calendar = Calendar::of(batch, design, rows, is_whole, workers)?;
            return Ok(ErrorSums {
                tally: Tally::default(),
                sums: PassSums::Dated(calendar.into()),
            });
        }
        let one_series = Calendar::default();
        let calendar = self.calendar.as_deref().unwrap_or(&one_series);
        let times = batch.times.as_ref().filter(|_| settings.cov == Cov::Dk);
        let ranks = times
            .map(|times| calendar.all_ranks(times, design, rows, is_whole, workers))
            .transpose()?;
        let by_time = ranks.as_deref().map(|ranks| calendar.as_labels(ranks)).transpose()?;
        let clusters =
            if settings.cov == Cov::Cluster { &batch.groups } else { by_time.as_slice() };
        let scores = Scores::new(design, rows, is_jackknife, is_whole)?;
        let sums = match (&self.audit, settings.cov) {
            (Some(audit), _) => PassSums::Audited(Box::new(
                audit.over(&scores, batch, clusters, inference, workers)?,
            )),
            (None, Cov::Cluster | Cov::Dk) => PassSums::Clustered(Box::new(Clusterings::of(
                &scores,
                clusters,
                self.is_unbalanced,
                workers,
            )?)),
            (None, Cov::Hac) => {
                let lags = lags_of(calendar, inference)?;
                PassSums::Serial(Box::new(Serial::of(&scores, batch, calendar, lags, workers)?))
            }
            (None, _) => {
                PassSums::Own(scores.own_products(scores.targets(), true, |_| (), workers)?)
            }
        };
        let tally = scores.into_tally();
        if !tally.sums.iter().all(|sum| sum.is_finite()) {
            return Err(other_rows("some have levels that the fit never saw"));
        }
        Ok(ErrorSums { tally, sums })
    }

    /// Takes the sums over all the rows.
    pub fn finish(
        mut self,
        all: ErrorSums,
        inference: &Inference,
        workers: &Workers,
    ) -> Result<Next> {
        let covariance = inference.covariance;
        let ErrorSums { tally, sums } = all;
        if let PassSums::Dated(calendar) = sums {
            return Ok(Next::Pass(Self {
                calendar: Some(calendar.settled(workers)?.into()),
                ..self
            }));
        }
        tally.difference(covariance).map_or(Ok(()), |difference| Err(other_rows(&difference)))?;
        let mut next = Audit::default();
        let meat = match (self.audit.take().zip(self.meat.take()), sums) {
            (Some((audit, mut meat)), PassSums::Audited(found)) => {
                self.waiting.extend(audit.judge(*found, &mut meat, inference, workers)?);
                meat
            }
            (None, sums) => {
                let calendar = self.calendar.as_deref();
                let (mut meat, clusterings) = meat_of(sums, calendar, inference, workers)?;
                meat.hide_levels(Cause::Leverage, tally.singletons.iter().copied(), covariance);
                next.has_rows = tally.near_one > 0 && covariance.df_resid > 0;
                if let Some(clusterings) = clusterings {
                    let lags = calendar.map(|own| lags_of(own, inference)).transpose()?;
                    self.waiting = add_clusters(
                        *clusterings,
                        lags,
                        self.is_unbalanced,
                        &mut meat,
                        &mut next,
                        covariance,
                        workers,
                    )?;
                }
                meat
            }
            _ => return Err(mixed_sums()),
        };
        next.left_out = self.waiting.split_off(self.waiting.len().saturating_sub(MOST_LEFT_OUT));
        if !next.has_rows && next.marks.is_empty() && next.left_out.is_empty() {
            return Ok(Next::Done(meat));
        }
        Ok(Next::Pass(Self { audit: Some(next), meat: Some(meat), ..self }))
    }
}

fn mixed_sums() -> Error {
    Error::Mismatch("these sums are for different passes".into())
}

fn lags_of(
    calendar: &Calendar,
    Inference { covariance, settings, .. }: &Inference,
) -> Result<usize> {
    if calendar.is_panel() || settings.cov == Cov::Dk {
        return settings.lags_for_panel(calendar.count_times());
    }
    settings.lags_for(covariance.state().numbers.rows)
}

/// Clusters' sums come back, to be added.
fn meat_of(
    sums: PassSums,
    calendar: Option<&Calendar>,
    inference: &Inference,
    workers: &Workers,
) -> Result<(Meat, Option<Box<Clusterings>>)> {
    let covariance = inference.covariance;
    let size = 1 + covariance.gram().size();
    let mut clusterings = None;
    let mut nesting = None;
    let mut panel = None;
    let OwnProducts { kept: mut products, levels, .. } = match sums {
        PassSums::Own(sums) => sums.completed(covariance, workers)?,
        PassSums::Serial(serial) => {
            let sums;
            (sums, nesting) = serial.finish(calendar.unwrap_or(&Calendar::default()), workers)?;
            if let Some(calendar) = calendar.filter(|own| own.is_panel()) {
                panel = Some(Panel {
                    times: calendar.count_times(),
                    lags: lags_of(calendar, inference)?,
                });
            }
            sums.completed(covariance, workers)?
        }
        PassSums::Clustered(own) => {
            let targets = own.sums.of_cells.targets;
            clusterings = Some(own);
            crate::error::require_memory(targets * (64 + size_of::<TwoWord>() * size * size))?;
            vec![Triangle::zeros(size, size); targets].into()
        }
        PassSums::Dated(_) | PassSums::Audited(_) => return Err(mixed_sums()),
    };
    for products in &mut products {
        *products = about_the_centre(products, covariance);
    }
    let eliminated = covariance.roles().eliminated.clone();
    let mut meat = Meat::new(eliminated, products, covariance.parameters());
    meat.levels = (!levels.is_empty()).then(|| LevelMeat::new((1.0, levels), Vec::new()));
    meat.panel = panel;
    if let Some((mut nesting, panel)) = nesting.zip(panel) {
        nesting.settle()?;
        let has_times = calendar.is_some_and(Calendar::has_times);
        let times = if has_times { nesting.ways[0].clusters() } else { panel.times };
        meat.set_panel(Panel { times, ..panel }, nesting.singletons, covariance);
    }
    Ok((meat, clusterings))
}

/// Completes the meat of clustered errors. With `lags`, the clusters are consecutive times. Returns the
/// sets of clusters to leave out.
fn add_clusters(
    clusterings: Clusterings,
    lags: Option<usize>,
    is_unbalanced: bool,
    meat: &mut Meat,
    audit: &mut Audit,
    covariance: &Covariance,
    workers: &Workers,
) -> Result<Vec<Suspects>> {
    let Clusterings { ways, lone_cells, sums, .. } = clusterings;
    let ClusterSums { mut totals, of_cells, shares, mut nesting, bridges, .. } = sums;
    nesting.settle()?;
    meat.clusters = nesting.ways.iter().map(super::nesting::Membership::clusters).collect();
    meat.clustered_by =
        ways.iter().map(|way| way.name.clone()).collect::<Option<_>>().unwrap_or_default();
    meat.singletons = nesting.singletons;
    meat.parameters = nesting.parameters(covariance, workers)?;
    let has_noise = |&target: &usize| covariance.sigma(target) > 0.0;
    let noisy =
        covariance.optimal_targets().filter(has_noise).min_by_key(|&t| covariance.is_exact(t));
    let noisy = noisy.filter(|_| meat.clusters.iter().all(|&count| count > 1));
    for membership in &nesting.ways {
        meat.hide_levels(Cause::Cluster, membership.confined_levels(), covariance);
    }
    for bridges in bridges {
        let effects = bridges.into_effects(covariance.state().levels.count());
        meat.hide_effects(Cause::Cluster, &effects, covariance);
    }
    let mut suspects = Vec::new();
    let mut leaves_no_rows = false;
    for (index, (way, membership)) in ways.iter().zip(&nesting.ways).enumerate() {
        let has_effects =
            covariance.state().levels.categories.iter().any(|own| membership.nests(own));
        meat.without_effects.extend(way.name.clone().filter(|_| !has_effects));
        for target in 0..meat.products.len() {
            let products = totals[index].products(target, covariance, workers)?;
            let products = about_the_centre(&products, covariance);
            meat.products[target].add(&products);
            if Some(target) != noisy {
                continue;
            }
            if is_unbalanced || confined::may_have_more(&products, membership, covariance, workers)?
            {
                audit.marks.push(Marks::new(index, &way.clusters));
            }
            let own = shares.suspects(index, membership, meat, covariance);
            leaves_no_rows |= own.len() >= membership.clusters();
            suspects.extend(own.into_iter().map(|cluster| (index, way.clusters[cluster].clone())));
        }
    }
    for (target, products) in meat.products.iter_mut().enumerate().filter(|_| ways.len() > 1) {
        let mut shared = of_cells.products(target, covariance, workers)?;
        lone_cells.as_ref().inspect(|lone| shared.add(&lone.kept[target]));
        products.subtract(&about_the_centre(&shared, covariance));
    }
    let mut weight = 1.0;
    if let Some(lags) = lags {
        meat.set_panel(Panel { times: meat.clusters[0], lags }, nesting.singletons, covariance);
        totals[0] = totals[0].in_windows(lags + 1, workers)?;
        weight /= (lags + 1) as f64;
        for (target, products) in meat.products.iter_mut().enumerate() {
            *products =
                about_the_centre(&totals[0].products(target, covariance, workers)?, covariance);
            products.update(|_, _, product| *product = *product * weight);
        }
    }
    if covariance.has_listed_levels() {
        let totals = totals.into_iter().map(|own| (weight, own));
        let lone = lone_cells.map(|lone| lone.levels).unwrap_or_default();
        meat.levels =
            Some(LevelMeat::new((-1.0, lone), totals.chain([(-1.0, of_cells)]).collect()));
    }
    // Without them all there would be no fit. Thirds leave two clusters where they can, since
    // crossing effects may absorb every column of one.
    let sets = if leaves_no_rows { 3 } else { 1 };
    Ok(split(&suspects, sets).collect())
}

impl ErrorSums {
    /// Adds the rows that come next.
    pub fn add(&mut self, next: &Self, workers: &Workers) -> Result<()> {
        self.tally.add(&next.tally);
        match (&mut self.sums, &next.sums) {
            (PassSums::Own(ours), PassSums::Own(theirs)) => ours.add(theirs, workers)?,
            (PassSums::Dated(ours), PassSums::Dated(theirs)) => ours.add(theirs)?,
            (PassSums::Serial(ours), PassSums::Serial(theirs)) => ours.add(theirs, workers)?,
            (PassSums::Clustered(ours), PassSums::Clustered(theirs)) => ours.add(theirs)?,
            (PassSums::Audited(ours), PassSums::Audited(theirs)) => ours.add(theirs)?,
            _ => return Err(mixed_sums()),
        }
        Ok(())
    }
}
