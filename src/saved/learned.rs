//! What a model has learned, in a file: its states, its answer and the sums behind its errors.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::floats::{FloatReader, Writer, damaged, require};
use super::header::{self, Header};
use super::migrate::{self, OldColumns};
use super::state::Shape;
use super::{answer, meat, state};
use crate::design::{Schema, check_shape};
use crate::error::Result;
use crate::fitting::{Learned, working_settings};
use crate::kernels::Workers;
use crate::observer::Observer;
use crate::plan::Plan;
use crate::select::{Dealer, Folds};
use crate::settings::Settings;
use crate::state::{Memory, Retained, State};

/// More than any stream could see, and few enough that counts can be added.
const MOST_ROWS: u64 = 1 << 60;

pub fn write(
    learned: &Learned,
    header: &mut Header,
    out: &mut Writer,
    observer: &dyn Observer,
) -> Result<()> {
    let workers = &learned.workers(observer)?;
    if let Some(retained) = &learned.retained {
        header.state = Some(state::write(retained.state(workers)?, out)?);
    }
    if let Some(folds) = &learned.folds {
        let mut write = |part: &State| Ok((part.numbers.rows, state::write(part, out)?));
        let parts = folds.parts.iter().map(|part| part.as_ref().map(&mut write).transpose());
        header.folds = parts.collect::<Result<_>>()?;
        header.deal = (folds.dealer.seed, folds.dealer.groups.is_some());
    }
    if let Some(fit) = learned.fit.get() {
        header.fit = Some(answer::write(fit, learned.retained.is_none(), out)?);
        header.losses = fit.losses.len();
    }
    header.meat = write_meat(learned, out, workers)?;
    for working in &learned.working {
        let mut write = |own: &Learned| {
            let state = state::write(own.state("save", workers)?, out)?;
            Ok((state, write_meat(own, out, workers)?))
        };
        header.working.push(working.as_ref().map(&mut write).transpose()?);
    }
    if let Some(Memory { ages, squared }) = learned.memory.as_deref() {
        header.memory = Some(((*ages).into(), state::write(squared, out)?));
    }
    Ok(())
}

fn write_meat(
    learned: &Learned,
    out: &mut Writer,
    workers: &Workers,
) -> Result<Option<header::Meat>> {
    let Some(own) = learned.meat.get().filter(|_| learned.settings.needs_error_pass()) else {
        return Ok(None);
    };
    let mut levels = &[][..];
    if let Some(listed) = &own.levels {
        levels = listed.products(learned.covariance("save", workers)?, workers)?;
    }
    meat::write(own, levels, out).map(Some)
}

pub fn read(
    header: Header,
    version: u32,
    schema: Schema,
    settings: &Arc<Settings>,
    floats: &mut FloatReader,
) -> Result<Learned> {
    check_shape(settings, &schema, false).map_err(damaged)?;
    let listed = settings.quantiles.listed();
    require(listed.is_none_or(|all| all.len() == schema.targets.count), "its quantiles")?;
    require(header.rows <= MOST_ROWS, "its count of rows")?;
    let Plan { mut roles, lists_levels, .. } = Plan::new(settings, &schema);
    let targets = schema.targets.count;
    let shape = &Shape::new(&schema, &roles.layout, targets);
    let old = (version < 3).then(|| OldColumns::new(&schema, shape));
    let mut read_state = |rows: u64, saved| match (&old, header.links) {
        (None, _) => state::read(saved, rows, shape, floats),
        (Some(old), None) => old.read_products(saved, rows, floats),
        (Some(_), Some(_)) => {
            Ok(state::read_moments(saved, rows, shape.numbers, targets, floats)?.into())
        }
    };
    let mut state = header.state.map(|saved| read_state(header.rows, saved)).transpose()?;
    let read_fold = |fold: Option<_>| fold.map(|(rows, saved)| read_state(rows, saved)).transpose();
    let parts: Vec<_> = header.folds.into_iter().map(read_fold).collect::<Result<_>>()?;
    let dealt: u128 = parts.iter().flatten().map(|part| u128::from(part.numbers.rows)).sum();
    require(
        dealt == 0 || (dealt == u128::from(header.rows) && header.links.is_none()),
        "its folds' rows",
    )?;
    let read_fit = |saved| answer::read(saved, header.losses, &schema, roles.layout.width, floats);
    let mut fit = header.fit.map(read_fit).transpose()?;
    require(state.is_some() || fit.is_some(), "it has neither a state nor a fit")?;
    if let Some(state) = &mut state {
        if let Some((old, links)) = old.as_ref().zip(header.links) {
            state.levels = old.read_sums(&state.numbers, links, floats)?;
        }
        require(state.levels.weights.hi.iter().all(|&weight| weight > 0.0), "its levels' weights")?;
        if let Some(fit) = &mut fit {
            fit.sets = state.levels.connected_sets();
            let spreads = || state.spreads(&roles.layout, roles.fit_intercept).into();
            fit.path.as_mut().map(|path| path.spreads.get_or_insert_with(spreads));
        }
    }
    fit.iter().try_for_each(|fit| answer::check_sets(&fit.sets, &roles.layout))?;

    let mut meat = None;
    if let Some(saved) = header.meat {
        require(state.is_some() && settings.needs_error_pass(), "its errors")?;
        roles.eliminated = match old.as_ref().filter(|_| header.links.is_some()) {
            Some(old) => old.eliminated(&roles),
            None => saved.eliminated.clone(),
        };
        let meat = meat.insert(meat::read(saved, &roles, lists_levels, targets, floats)?);
        old.map_or(Ok(()), |_| migrate::meat(meat, &roles.kept()))?;
    }
    let count = header.working.len();
    require(count == 0 || (count == targets && fit.is_some() && state.is_none()), "its errors")?;
    let mut working = Vec::new();
    for (target, saved) in header.working.into_iter().enumerate() {
        let read = |saved| read_working(saved, target, header.rows, &schema, settings, floats);
        working.push(saved.map(read).transpose()?);
    }
    let forgets = settings.halflife.is_some() && state.is_some();
    require(header.memory.is_some() == forgets, "its rows' ages")?;
    let mut memory = None;
    if let Some((ages, saved)) = header.memory {
        memory = Some(Memory {
            ages: ages.into(),
            squared: state::read(saved, header.rows, shape, floats)?,
        });
    }
    let dealer = Dealer { seed: header.deal.0, groups: header.deal.1.then(HashMap::new) };
    let mut learned = Learned::new(
        settings,
        schema,
        header.rows,
        state.map(|own| Retained::State(own.into())),
        fit,
    );
    learned.folds = (dealt > 0).then(|| Arc::new(Folds { parts, dealer }));
    learned.working = working;
    learned.memory = memory.map(Arc::new);
    learned.meat = meat.map_or_else(OnceLock::new, OnceLock::from);
    Ok(learned)
}

fn read_working(
    (state, meat): (header::State, Option<header::Meat>),
    target: usize,
    rows: u64,
    schema: &Schema,
    settings: &Settings,
    floats: &mut FloatReader,
) -> Result<Learned> {
    let plain = working_settings(settings);
    require(
        plain.bars_errors().is_none() && meat.is_some() == plain.needs_error_pass(),
        "its errors",
    )?;
    let Plan { mut roles, lists_levels, .. } = Plan::new(&plain, schema);
    let shape = &Shape::new(schema, &roles.layout, 1);
    let state = state::read(state, rows, shape, floats)?;
    require(state.levels.weights.hi.iter().all(|&weight| weight > 0.0), "its levels' weights")?;
    let read = |saved: header::Meat| {
        roles.eliminated.clone_from(&saved.eliminated);
        meat::read(saved, &roles, lists_levels, 1, floats)
    };
    Ok(Learned::working_fit(settings, schema, target, state, meat.map(read).transpose()?))
}
