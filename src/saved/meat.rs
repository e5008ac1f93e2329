//! The sums behind robust errors in a file.
//!
//! A score is a row's weighted residual times 1 and its centred columns, without the eliminated ones.
//! Each target has the lower triangle of the scores' products over sigma², by row and in two words.
//! Where the plan lists eliminated levels, each target then has, for each level, its dummy's products
//! with a score and with the dummies up to its own.

use super::floats::{FloatReader, Writer, require};
use super::header;
use crate::error::Result;
use crate::inference::{Cause, LevelProducts, Meat, Panel, Wald};
use crate::kernels::Triangle;
use crate::solve::Roles;

/// `levels` are the listed levels' products, if there are any.
pub fn write(meat: &Meat, levels: &[LevelProducts], out: &mut Writer) -> Result<header::Meat> {
    meat.products.iter().try_for_each(|products| out.put_two_words(&products.values))?;
    levels.iter().try_for_each(|products| out.put(&products.values))?;
    let hidden = |cause: Cause| {
        meat.hidden.iter().filter(|own| own.0 == cause).map(|own| own.1.clone()).collect()
    };
    Ok(header::Meat {
        clusters: meat.clusters.clone(),
        panel: meat.panel.map(|panel| [panel.times, panel.lags]),
        parameters: meat.parameters,
        lone: hidden(Cause::Leverage),
        confined: hidden(Cause::Cluster),
        unsaved: hidden(Cause::Unsaved),
        eliminated: meat.eliminated.clone(),
        jumps: meat.jumps.clone(),
        singletons: meat.singletons,
        clustered_by: meat.clustered_by.clone(),
        without_effects: meat.without_effects.clone(),
        first_stage: meat.first_stage.iter().map(|own| (Some(own.f), own.df.0, own.df.1)).collect(),
    })
}

/// The roles are the meat's own.
pub fn read(
    saved: header::Meat,
    roles: &Roles,
    lists_levels: bool,
    targets: usize,
    floats: &mut FloatReader,
) -> Result<Meat> {
    let Roles { layout, eliminated, .. } = roles;
    let are_categories = eliminated.is_sorted_by(|a, b| a < b)
        && eliminated.last().is_none_or(|&last| last < layout.categories.len());
    require(are_categories && saved.clusters.len() <= 2, "its errors")?;
    let size = 1 + roles.kept().len();
    let mut triangle = || {
        let values = floats.take_two_words(Triangle::entries(size, size))?;
        let mut products = Triangle::zeros(size, size);
        products.values = values;
        Ok(products)
    };
    let products = (0..targets).map(|_| triangle()).collect::<Result<_>>()?;
    let mut meat = Meat::new(eliminated.clone(), products, saved.parameters);
    if lists_levels && !eliminated.is_empty() {
        let entries = LevelProducts::entries(size, layout.levels());
        let of_target = |_| Ok(LevelProducts::new(size, floats.take(entries)?.to_vec()));
        meat.levels = Some((0..targets).map(of_target).collect::<Result<Vec<_>>>()?.into());
    }
    let causes = [
        (Cause::Leverage, saved.lone),
        (Cause::Cluster, saved.confined),
        (Cause::Unsaved, saved.unsaved),
    ];
    for (cause, directions) in causes {
        meat.hidden.extend(directions.into_iter().map(|direction| (cause, direction)));
    }
    meat.jumps.iter_mut().zip(saved.jumps).for_each(|(ours, saved)| *ours = saved);
    let hidden = meat.hidden.iter_mut().map(|(_, direction)| direction);
    for direction in hidden.chain(meat.jumps.iter_mut().flatten()) {
        require(direction.iter().all(|&(entry, _)| entry <= layout.width), "its errors")?;
        direction.sort_by_key(|&(entry, _)| entry);
    }
    meat.clusters = saved.clusters;
    meat.panel = saved.panel.map(|[times, lags]| Panel { times, lags });
    meat.singletons = saved.singletons;
    meat.clustered_by = saved.clustered_by;
    meat.without_effects = saved.without_effects;
    let test = |(f, count, df): (Option<f64>, _, _)| Wald::new(f.unwrap_or(f64::NAN), (count, df));
    meat.first_stage = saved.first_stage.into_iter().map(test).collect();
    Ok(meat)
}
