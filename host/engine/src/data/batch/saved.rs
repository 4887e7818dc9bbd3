//! Serializes a batch as an Arrow IPC stream, in which each hidden column is named by its number.

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Batch;

impl Batch {
    pub fn encode(&self) -> Result<Vec<u8>, ArrowError> {
        let hidden = self.hidden.iter().enumerate();
        let hidden = hidden
            .filter_map(|(number, column)| Some((number.to_string(), column.as_ref()?.values().clone())));
        let columns = self.columns.iter().map(|column| (String::new(), column.clone()));
        let table = RecordBatch::try_from_iter(hidden.chain(columns))?;
        let mut writer = StreamWriter::try_new(Vec::new(), &table.schema())?;
        writer.write(&table)?;
        writer.into_inner()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let table = StreamReader::try_new(bytes, None).ok()?.next()?.ok()?;
        let mut batch = Batch { columns: Default::default(), hidden: Default::default() };
        for (field, column) in table.schema().fields().iter().zip(table.columns()) {
            match field.name().parse::<usize>() {
                Ok(number) => *batch.hidden.get_mut(number)? = Some(column.clone().into()),
                Err(_) => batch.columns.extend([column.clone()]),
            }
        }
        Some(batch)
    }
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.encode().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Batch::decode(<&[u8]>::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("no batch"))
    }
}
