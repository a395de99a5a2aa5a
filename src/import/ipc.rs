//! Arrow IPC files and streams.
//!
//! Arrow's own readers allocate whatever size a file claims, which ends the process if the
//! file is damaged. So the messages are cut out here, and Arrow decodes them.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MessageHeader, MetadataVersion, root_as_footer, root_as_message};
use ledgerlake_core::schema::{Categories, RangeIndex};

use super::batches::{Batches, decoding};
use super::input::{Input, Tap, unreadable};
use super::parquet::with_index;
use crate::error::{Error, Result};
use crate::runtime::Meter;

const FILE_MARK: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xFF; 4];

/// What one compressed buffer may hold.
const MAX_BUFFER_BYTES: i64 = 4 << 30;

/// Gives each message with its length prefix, and where its body starts.
type Messages = Box<dyn FnMut() -> Result<Option<(Vec<u8>, usize)>> + Send>;

fn damaged() -> Error {
    Error::bad_input("it is damaged or cut off, or isn't Arrow IPC")
}

pub fn read(input: &Input, tap: Tap) -> Result<(SchemaRef, Batches)> {
    let (schema, batches) = open(input, tap)?;
    let (schema, batches) = with_categories(schema, batches)?;
    let count = || -> Result<u64> {
        let meter = Arc::new(Meter::start("survey", input.size));
        let (_, mut batches) = open(input, input.tap(&meter, false)?)?;
        let batches = std::iter::from_fn(|| batches().transpose());
        batches.map(|batch| Ok(batch?.num_rows() as u64)).sum()
    };
    Ok(with_index(RangeIndex::of(&schema, count)?, schema, batches))
}

/// An ordered dictionary's entries come with the first batch.
fn with_categories(schema: SchemaRef, mut batches: Batches) -> Result<(SchemaRef, Batches)> {
    let is_ordered = schema.fields().iter().any(|field| field.dict_is_ordered() == Some(true));
    let Some(first) = is_ordered.then(&mut batches).transpose()?.flatten() else {
        return Ok((schema, batches));
    };
    let fields = schema.fields().iter().zip(first.columns()).map(|(field, column)| {
        let entries = column.as_any_dictionary_opt().map(|column| column.values());
        entries.into_iter().fold(Field::clone(field), Categories::record)
    });
    let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone());
    let (schema, mut first) = (Arc::new(schema), Some(first));
    let own = schema.clone();
    let next = move || {
        let batch = first.take().map_or_else(&mut batches, |first| Ok(Some(first)))?;
        let relabel = |batch: RecordBatch| batch.with_schema(own.clone());
        Ok(batch.map(relabel).transpose()?)
    };
    Ok((schema, Box::new(next)))
}

fn open(input: &Input, tap: Tap) -> Result<(SchemaRef, Batches)> {
    let (mut content, mut start) = (input.content(&tap)?, Vec::new());
    take(&mut content, FILE_MARK.len() as u64, &mut start)?;
    let (schema, mut messages) = match start == FILE_MARK {
        true => decoding(|| open_file(input.seekable()?, tap))?,
        false => decoding(|| open_stream(Cursor::new(start).chain(content)))?,
    };
    let mut decoder = FileDecoder::new(schema.clone(), MetadataVersion::V1);
    let mut next = move || {
        while let Some((bytes, body)) = messages()? {
            let header = header_of(&bytes[..body])?;
            check_buffers(&header, &bytes[body..])?;
            let is_dictionary = header.header_type() == MessageHeader::DictionaryBatch;
            let block = Block::new(0, body.try_into().map_err(|_| damaged())?, header.bodyLength());
            match is_dictionary {
                true => decoder.read_dictionary(&block, &Buffer::from_vec(bytes))?,
                false => {
                    return decoder
                        .read_record_batch(&block, &Buffer::from_vec(bytes))?
                        .ok_or_else(damaged)
                        .map(Some);
                }
            }
        }
        Ok(None)
    };
    Ok((schema, Box::new(move || decoding(&mut next))))
}

fn schema_of(schema: Option<arrow::ipc::Schema<'_>>) -> Result<SchemaRef> {
    let schema = schema.ok_or_else(damaged)?;
    match schema.endianness() {
        order if order.equals_to_target_endianness() => Ok(Arc::new(fb_to_schema(schema))),
        order => Err(Error::bad_input(format!(
            "its byte order is {}-endian, unlike this machine's; \
             read it with pyarrow, which converts it, and write it again",
            order.variant_name().ok_or_else(damaged)?.to_lowercase()
        ))),
    }
}

fn open_stream(mut stream: impl Read + Send + 'static) -> Result<(SchemaRef, Messages)> {
    let (first, _) = next_message(&mut stream)?.ok_or_else(damaged)?;
    let schema = schema_of(header_of(&first)?.header_as_schema())?;
    let next = move || match next_message(&mut stream)? {
        None if stream.read(&mut [0]).map_err(unreadable)? > 0 => Err(Error::bad_input(
            "more follows the end of its stream; append each stream by itself",
        )),
        message => Ok(message),
    };
    Ok((schema, Box::new(next)))
}

fn open_file(mut file: File, tap: Tap) -> Result<(SchemaRef, Messages)> {
    let (mut end, mut footer) = ([0; 10], Vec::new());
    file.seek(SeekFrom::End(-10)).and_then(|_| file.read_exact(&mut end)).map_err(|_| damaged())?;
    let length = read_footer_length(end).map_err(|_| damaged())? as u64;
    file.seek(SeekFrom::End(-10 - length.cast_signed())).map_err(|_| damaged())?;
    take(&mut file, length, &mut footer)?;
    let footer = root_as_footer(&footer).map_err(|_| damaged())?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let mut offsets =
        blocks.map(|block| block.offset().cast_unsigned()).collect::<Vec<_>>().into_iter();
    let next = move || {
        let Some(offset) = offsets.next() else {
            return Ok(None);
        };
        tap.reach(offset);
        file.seek(SeekFrom::Start(offset)).map_err(|_| damaged())?;
        next_message(&mut file)?.ok_or_else(damaged).map(Some)
    };
    Ok((schema_of(footer.schema())?, Box::new(next)))
}

/// Adds exactly so many bytes, and takes memory only for those that are there.
fn take(from: &mut impl Read, count: u64, to: &mut Vec<u8>) -> Result<()> {
    let read = from.take(count).read_to_end(to).map_err(unreadable)?;
    if read as u64 == count { Ok(()) } else { Err(damaged()) }
}

fn next_message(from: &mut impl Read) -> Result<Option<(Vec<u8>, usize)>> {
    let mut bytes = Vec::new();
    // A stream may end without its mark.
    if from.take(1).read_to_end(&mut bytes).map_err(unreadable)? == 0 {
        return Ok(None);
    }
    take(from, 3, &mut bytes)?;
    if bytes == CONTINUATION {
        take(from, 4, &mut bytes)?;
    }
    let length = u32::from_le_bytes(*bytes.last_chunk().ok_or_else(damaged)?);
    if length == 0 {
        return Ok(None);
    }
    take(from, length.into(), &mut bytes)?;
    let (body, length) = (bytes.len(), header_of(&bytes)?.bodyLength());
    take(from, length.cast_unsigned(), &mut bytes)?;
    Ok(Some((bytes, body)))
}

fn header_of(message: &[u8]) -> Result<Message<'_>> {
    let header = message.strip_prefix(&CONTINUATION).unwrap_or(message).get(4..);
    header.and_then(|header| root_as_message(header).ok()).ok_or_else(damaged)
}

/// A compressed buffer starts with the size of its content.
fn check_buffers(header: &Message<'_>, body: &[u8]) -> Result<()> {
    let batch =
        header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
    let buffers =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    for buffer in buffers.into_iter().flatten().filter(|buffer| buffer.length() != 0) {
        let start = usize::try_from(buffer.offset())
            .ok()
            .and_then(|offset| body.get(offset..)?.first_chunk());
        if i64::from_le_bytes(*start.ok_or_else(damaged)?) > MAX_BUFFER_BYTES {
            return Err(Error::bad_input(format!(
                "it is damaged, or has a compressed buffer past the limit of {MAX_BUFFER_BYTES} bytes"
            )));
        }
    }
    Ok(())
}
