//! A model as bytes, and from bytes, which may be damaged.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::floats::{Reader, Writer, damaged, require};
use super::header::{self, Header};
use super::migrate::{self, OldColumns};
use super::state::Shape;
use super::{answer, meat, origin, state};
use crate::design::{Schema, check_shape};
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::fitting::{Learned, working_settings};
use crate::kernels::Workers;
use crate::model::Model;
use crate::observer::Observer;
use crate::plan::Plan;
use crate::select::{Dealer, Folds};
use crate::settings::Settings;
use crate::state::{Kept, Memory, State};
use crate::table::Columns;

const MAGIC: &[u8; 8] = b"\x89GRADFIT";
const VERSION: u32 = 3;
/// The magic, the version, the file's length and the header's length.
const PREFIX: usize = 8 + 4 + 8 + 8;
const CHECKSUM: usize = 4;
/// More than any stream could see, and few enough that counts can be added.
const MOST_ROWS: u64 = 1 << 60;

/// The `attachment` is whatever the caller keeps beside the model.
pub fn to_bytes(model: &Model, attachment: &str, observer: &dyn Observer) -> Result<Vec<u8>> {
    require_memory(model.schema().map_or(0, header_bytes) + 4 * attachment.len())?;
    let mut header = Header {
        attachment: attachment.into(),
        settings: model.settings().into(),
        schema: model.schema().cloned().map(Into::into),
        rows: model.rows_seen(),
        census: model.census.clone().map(Into::into),
        state: None,
        folds: Vec::new(),
        deal: (0, false),
        fit: None,
        losses: 0,
        links: None,
        meat: None,
        working: Vec::new(),
        memory: None,
        calibration: None,
    };
    let mut floats = Writer::default();
    if let Some(learned) = &model.learned {
        write_learned(learned, &mut header, &mut floats, observer)?;
    }
    if let Some(own) = &model.calibration {
        header.calibration = Some(answer::write_calibration(own, &mut floats)?);
    }
    let header = serde_json::json!(header).to_string();
    let length = PREFIX + header.len() + floats.0.len() + CHECKSUM;
    // The caller will copy them.
    require_memory(2 * length)?;
    let mut bytes = Vec::with_capacity(length);
    bytes.extend(MAGIC);
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend((length as u64).to_le_bytes());
    bytes.extend((header.len() as u64).to_le_bytes());
    bytes.extend(header.as_bytes());
    bytes.extend(floats.0);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

/// A bound on the memory to write the names.
fn header_bytes(schema: &Schema) -> usize {
    let labels =
        [&schema.features, &schema.targets].map(|own| own.labels.as_ref().map_or(0, Vec::len));
    let levels = schema.categories().flat_map(|(_, levels)| levels.names());
    let of_levels: usize = levels.map(|name| NAME_BYTES + 4 * name.len()).sum();
    2 * of_levels + NAME_BYTES * labels.iter().sum::<usize>()
}

fn write_learned(
    learned: &Learned,
    header: &mut Header,
    out: &mut Writer,
    observer: &dyn Observer,
) -> Result<()> {
    let workers = &learned.workers(observer)?;
    if let Some(kept) = &learned.kept {
        header.state = Some(state::write(kept.state(workers)?, out)?);
    }
    if let Some(folds) = &learned.folds {
        let mut write = |part: &State| Ok((part.numbers.rows, state::write(part, out)?));
        let parts = folds.parts.iter().map(|part| part.as_ref().map(&mut write).transpose());
        header.folds = parts.collect::<Result<_>>()?;
        header.deal = (folds.dealer.seed, folds.dealer.groups.is_some());
    }
    if let Some(fit) = learned.fit.get() {
        header.fit = Some(answer::write(fit, learned.kept.is_none(), out)?);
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

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Checks a file from its first bytes and its size alone, so that a wrong one needn't be read.
/// Returns its version.
pub fn check_prefix(bytes: &[u8], size: u64) -> Result<u32> {
    let refuse = |reason: String| Err(Error::Unreadable(reason));
    if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
        return refuse("the file is not a gradfit model, or its start is damaged".into());
    }
    let version = field(bytes, 8).map(u32::from_le_bytes);
    let Some((version, length)) = version.zip(field(bytes, 12).map(u64::from_le_bytes)) else {
        return refuse(format!("the file is cut off after {size} bytes"));
    };
    if version > VERSION {
        return refuse(format!(
            "the file has format version {version}, newer than this gradfit's {VERSION}; upgrade gradfit"
        ));
    }
    if size < length {
        return refuse(format!(
            "the file is cut off or damaged: it has {size} of its {length} bytes"
        ));
    }
    require(version > 0, "its version is 0")?;
    require(size == length && size >= (PREFIX + CHECKSUM) as u64, "its length is wrong")?;
    Ok(version)
}

/// The model and its attachment. Its memory is in proportion to the bytes, whatever they claim.
pub fn from_bytes(bytes: &[u8]) -> Result<(Model, String)> {
    let version = check_prefix(bytes, bytes.len() as u64)?;
    let (body, checksum) = bytes.split_at(bytes.len() - CHECKSUM);
    require(crc32fast::hash(body).to_le_bytes() == checksum, "its checksum is wrong")?;
    let header_length =
        field(body, 20).and_then(|own| usize::try_from(u64::from_le_bytes(own)).ok());
    let parts = header_length.and_then(|length| body[PREFIX..].split_at_checked(length));
    let (header, floats) = parts.ok_or_else(|| damaged("its header is too long"))?;
    // A name takes many times its bytes, and the numbers are copied as they are arranged.
    require_memory(16 * header.len() + 3 * floats.len())?;
    let mut header: Header = serde_json::from_slice(header).map_err(damaged)?;
    let (floats, rest) = floats.as_chunks();
    let mut floats = Reader(floats);

    let schema = header.schema.take().map(|own| read_schema(own, &header.settings)).transpose()?;
    schema.as_ref().map_or(Ok(()), |schema| check_schema(schema, floats.0.len()))?;
    let mut model = Model::new(header.settings.clone().revive(schema.as_ref())).map_err(damaged)?;
    model.census = header.census.take().map(Into::into);
    let attachment = std::mem::take(&mut header.attachment);
    if let Some(schema) = schema {
        let calibration = header.calibration.take();
        let targets = schema.targets.count;
        let learned = read_learned(header, version, schema, &model.settings, &mut floats)?;
        model.learned = Some(Arc::new(learned));
        if let Some(saved) = calibration {
            model.calibration =
                Some(answer::read_calibration(&saved, targets, &mut floats)?.into());
        }
    }
    require(floats.0.is_empty() && rest.is_empty(), "it has numbers to spare")?;
    Ok((model, attachment))
}

fn read_schema(mut saved: header::Schema, settings: &header::Settings) -> Result<Schema> {
    let origin = saved.origin.take();
    require(origin.is_some() || settings.formula.is_none(), "its formula")?;
    let mut schema = Schema::from(saved);
    if let Some(origin) = origin {
        schema.origin = Some(origin::read(*origin, &schema, &settings.clone().revive(None))?);
    }
    Ok(schema)
}

fn check_schema(schema: &Schema, floats: usize) -> Result<()> {
    for Columns { count, labels } in [&schema.features, &schema.targets] {
        require(*count > 0, "it has no columns")?;
        require(labels.as_ref().is_none_or(|labels| labels.len() == *count), "its column names")?;
    }
    require([0, schema.features.count].contains(&schema.kinds.len()), "its kinds of column")?;
    require(schema.categories().all(|(_, levels)| !levels.names().is_empty()), "its levels")?;
    // Even a category with one level has a name, and each target an intercept.
    let numbers = schema.features.count - schema.spares() - schema.categories().count();
    require(numbers.max(1).saturating_mul(schema.targets.count) <= floats, "its shape")
}

fn read_learned(
    header: Header,
    version: u32,
    schema: Schema,
    settings: &Arc<Settings>,
    floats: &mut Reader,
) -> Result<Learned> {
    check_shape(settings, &schema, false).map_err(damaged)?;
    let listed = settings.quantiles.listed();
    require(listed.is_none_or(|all| all.len() == schema.targets.count), "its quantiles")?;
    require(header.rows <= MOST_ROWS, "its count of rows")?;
    let Plan { mut roles, lists_levels, .. } = Plan::new(settings, &schema);
    let categories: Vec<_> = roles.layout.categories.iter().map(|own| own.levels.clone()).collect();
    let targets = schema.targets.count;
    let shape = &Shape { numbers: schema.features.count - categories.len(), targets, categories };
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
    let mut learned =
        Learned::new(settings, schema, header.rows, state.map(|own| Kept::State(own.into())), fit);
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
    floats: &mut Reader,
) -> Result<Learned> {
    let plain = working_settings(settings);
    require(
        plain.bars_errors().is_none() && meat.is_some() == plain.needs_error_pass(),
        "its errors",
    )?;
    let Plan { mut roles, lists_levels, .. } = Plan::new(&plain, schema);
    let categories: Vec<_> = roles.layout.categories.iter().map(|own| own.levels.clone()).collect();
    let shape =
        &Shape { numbers: schema.features.count - categories.len(), targets: 1, categories };
    let state = state::read(state, rows, shape, floats)?;
    require(state.levels.weights.hi.iter().all(|&weight| weight > 0.0), "its levels' weights")?;
    let read = |saved: header::Meat| {
        roles.eliminated.clone_from(&saved.eliminated);
        meat::read(saved, &roles, lists_levels, 1, floats)
    };
    Ok(Learned::working_fit(settings, schema, target, state, meat.map(read).transpose()?))
}
