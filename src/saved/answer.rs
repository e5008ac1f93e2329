//! An answer in a file, for p coefficients and k targets. In order:
//!
//! 1. The p coefficients of each target in turn, the k intercepts, and the loss history.
//! 2. If it is `anchored`, the p centres that long integers are measured from, and the k
//!    predictions there.
//! 3. If it `has_means` or a category, the p means of its columns.
//! 4. Any path: its alphas; its coefficients, intercepts and errors, each by alpha; and the p spreads.
//!
//! A calibration has, for each target, the larger ⌈rows / 2⌉ of its errors' sizes, in order.

use ndarray::ArrayView1;

use super::floats::{FloatReader, Writer, require};
use super::header;
use crate::design::Schema;
use crate::error::Result;
use crate::fitting::{Anchor, Fit, Redundancy};
use crate::model::Calibration;
use crate::select::Path;
use crate::state::{ConnectedSets, Layout};

/// A state gives the connected sets again, so they are written only `with_sets`.
pub fn write(fit: &Fit, with_sets: bool, out: &mut Writer) -> Result<header::Fit> {
    out.put(fit.coef.iter().chain(&fit.intercept).chain(&fit.losses))?;
    if let Some(Anchor { origin, prediction }) = &fit.anchor {
        out.put(origin.iter().chain(prediction))?;
    }
    fit.means.iter().try_for_each(|means| out.put(means))?;
    let describe = |sets: &ConnectedSets| header::Sets {
        categories: sets.categories,
        of_levels: sets.of_levels.clone(),
    };
    Ok(header::Fit {
        stop_reason: fit.stop_reason.into(),
        converged: fit.converged,
        distance: fit.distance,
        tol: fit.tol,
        fell_short: fit.fell_short,
        rank: fit.rank,
        unidentified: fit.unidentified.clone(),
        spare_levels: fit.spare_levels,
        scales: fit.scales.iter().flatten().copied().collect(),
        leaks: fit.leaks.clone(),
        anchored: fit.anchor.is_some(),
        has_means: fit.means.is_some(),
        r2: fit.r2.clone(),
        path: fit.path.as_ref().map(|path| write_path(path, out)).transpose()?,
        sets: fit.sets.iter().filter(|_| with_sets).map(describe).collect(),
    })
}

fn write_path(path: &Path, out: &mut Writer) -> Result<header::Path> {
    out.put(path.alphas.iter().chain(&path.coef).chain(&path.intercept).chain(&path.mse))?;
    path.spreads.iter().try_for_each(|spreads| out.put(spreads))?;
    Ok(header::Path {
        alphas: path.alphas.len(),
        folds: path.folds(),
        best: path.best,
        unconverged: path.unconverged,
        has_spreads: path.spreads.is_some(),
    })
}

pub fn read(
    saved: header::Fit,
    losses: usize,
    schema: &Schema,
    width: usize,
    floats: &mut FloatReader,
) -> Result<Fit> {
    let targets = schema.targets.count;
    let are_places =
        saved.unidentified.is_sorted() && saved.unidentified.iter().all(|&j| j < width);
    require(
        are_places && saved.leaks.iter().all(|&j| j < schema.features.count),
        "its fit's columns",
    )?;
    require(saved.scales.is_empty() || saved.scales.len() == targets, "its fit's scales")?;
    let coef = floats.take_array((targets, width))?;
    let intercept = floats.take(targets)?;
    let losses = floats.take(losses.max(1))?;
    let mut anchor = None;
    if saved.anchored {
        anchor = Some(Anchor { origin: floats.take(width)?, prediction: floats.take(targets)? });
    }
    let revive = |header::Sets { categories, of_levels }| {
        let count = of_levels[1].iter().max().map_or(0, |&last| last as usize + 1);
        ConnectedSets { categories, of_levels, count }
    };
    Ok(Fit {
        coef,
        intercept,
        anchor,
        means: (saved.has_means || schema.has_categories())
            .then(|| floats.take(width))
            .transpose()?,
        sets: saved.sets.into_iter().map(revive).collect(),
        path: saved.path.map(|path| read_path(&path, targets, width, floats)).transpose()?,
        r2: saved.r2,
        losses,
        stop_reason: saved.stop_reason.into(),
        converged: saved.converged,
        distance: saved.distance,
        tol: saved.tol,
        fell_short: saved.fell_short,
        rank: saved.rank,
        unidentified: saved.unidentified,
        spare_levels: saved.spare_levels,
        redundancy: Redundancy::default(),
        leaks: saved.leaks,
        scales: (!saved.scales.is_empty()).then(|| saved.scales.into()),
    })
}

pub fn check_sets(all: &[ConnectedSets], layout: &Layout) -> Result<()> {
    let is_valid = |sets: &ConnectedSets| {
        let covers = |(&category, own): (&usize, &Vec<u32>)| {
            layout.categories.get(category).is_some_and(|placed| placed.levels.len() == own.len())
                && own.iter().all(|&set| (set as usize) < sets.count)
        };
        sets.count <= sets.of_levels[1].len()
            && sets.categories.iter().zip(&sets.of_levels).all(covers)
    };
    require(all.iter().all(is_valid), "its levels' links")
}

fn read_path(
    saved: &header::Path,
    targets: usize,
    width: usize,
    floats: &mut FloatReader,
) -> Result<Path> {
    let header::Path { alphas, folds, best, unconverged, has_spreads } = *saved;
    require(best < alphas, "its path")?;
    Ok(Path {
        alphas: floats.take(alphas)?,
        coef: floats.take_array((alphas, targets, width))?,
        intercept: floats.take_array((alphas, targets))?,
        mse: floats.take_array((alphas, folds))?,
        spreads: has_spreads.then(|| floats.take(width)).transpose()?,
        best,
        unconverged,
    })
}

pub fn write_calibration(own: &Calibration, out: &mut Writer) -> Result<header::Calibration> {
    out.put(&own.errors)?;
    Ok(header::Calibration { rows: own.rows, weighted: own.is_weighted })
}

pub fn read_calibration(
    saved: &header::Calibration,
    targets: usize,
    floats: &mut FloatReader,
) -> Result<Calibration> {
    let errors = floats.take_array((targets, Calibration::kept(saved.rows)))?;
    let are_sizes = |own: ArrayView1<f64>| {
        own.first().is_some_and(|&least| least >= 0.0) && own.iter().is_sorted()
    };
    require(errors.rows().into_iter().all(are_sizes), "its calibration")?;
    Ok(Calibration { rows: saved.rows, is_weighted: saved.weighted, errors })
}
