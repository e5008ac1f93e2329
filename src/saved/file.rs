//! A model as bytes, and from bytes, which may be damaged.

use std::sync::Arc;

use super::floats::{FloatReader, Writer, damaged, require};
use super::header::{self, Header};
use super::{answer, learned, transform};
use crate::design::Schema;
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::model::Model;
use crate::observer::Observer;
use crate::table::Columns;

const MAGIC: &[u8; 8] = b"\x89GRADFIT";
const VERSION: u32 = 3;
/// Where the version, the file's length and the header's length stand, and where those end.
const VERSION_AT: usize = MAGIC.len();
const LENGTH_AT: usize = VERSION_AT + size_of::<u32>();
const HEADER_LENGTH_AT: usize = LENGTH_AT + size_of::<u64>();
const PREFIX: usize = HEADER_LENGTH_AT + size_of::<u64>();
const CHECKSUM: usize = 4;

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
        learned::write(learned, &mut header, &mut floats, observer)?;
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
    let version = field(bytes, VERSION_AT).map(u32::from_le_bytes);
    let Some((version, length)) = version.zip(field(bytes, LENGTH_AT).map(u64::from_le_bytes))
    else {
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
        field(body, HEADER_LENGTH_AT).and_then(|own| usize::try_from(u64::from_le_bytes(own)).ok());
    let parts = header_length.and_then(|length| body[PREFIX..].split_at_checked(length));
    let (header, floats) = parts.ok_or_else(|| damaged("its header is too long"))?;
    // A name takes many times its bytes, and the numbers are copied as they are arranged.
    require_memory(16 * header.len() + 3 * floats.len())?;
    let mut header: Header = serde_json::from_slice(header).map_err(damaged)?;
    let (floats, rest) = floats.as_chunks();
    let mut floats = FloatReader(floats);

    let schema = header.schema.take().map(|own| read_schema(own, &header.settings)).transpose()?;
    schema.as_ref().map_or(Ok(()), |schema| check_schema(schema, floats.0.len()))?;
    let mut model = Model::new(header.settings.clone().revive(schema.as_ref())).map_err(damaged)?;
    model.census = header.census.take().map(Into::into);
    let attachment = std::mem::take(&mut header.attachment);
    if let Some(schema) = schema {
        let calibration = header.calibration.take();
        let targets = schema.targets.count;
        let learned = learned::read(header, version, schema, &model.settings, &mut floats)?;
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
    let transform = saved.transform.take();
    require(transform.is_some() || settings.formula.is_none(), "its formula")?;
    let mut schema = Schema::from(saved);
    if let Some(transform) = transform {
        schema.transform =
            Some(transform::read(*transform, &schema, &settings.clone().revive(None))?);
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
