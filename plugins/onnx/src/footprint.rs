//! Estimates the memory that decoding a file takes. Two bytes of protobuf can stand for a whole empty message,
//! so the file's size is no bound.

#[derive(Clone, Copy)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
}

const MESSAGE_BYTES: u64 = 128;
const LIST_BYTES: u64 = 16;
const NUMBER_BYTES: u64 = 8;

/// In bytes. None if the file is not protobuf.
pub fn estimate(file: &[u8]) -> Option<u64> {
    of_message(Message::Model, file)
}

fn of_message(message: Message, mut bytes: &[u8]) -> Option<u64> {
    let mut total = MESSAGE_BYTES;
    while !bytes.is_empty() {
        let key = varint(&mut bytes)?;
        total += match key & 7 {
            0 => varint(&mut bytes).map(|_| NUMBER_BYTES)?,
            1 => bytes.split_off(..8).map(|_| NUMBER_BYTES)?,
            5 => bytes.split_off(..4).map(|_| NUMBER_BYTES)?,
            2 => {
                let length = usize::try_from(varint(&mut bytes)?).ok()?;
                of_field(message, key >> 3, bytes.split_off(..length)?)?
            }
            _ => return None,
        };
    }
    Some(total)
}

fn of_field(message: Message, tag: u64, bytes: &[u8]) -> Option<u64> {
    use Message::*;
    match (message, tag) {
        (Model, 7) => of_message(Graph, bytes),
        (Graph, 1) => of_message(Node, bytes),
        (Node, 5) => of_message(Attribute, bytes),
        (Graph | Attribute, 5) => of_message(Tensor, bytes),
        (Graph, 11 | 12) => Some(MESSAGE_BYTES + NUMBER_BYTES * bytes.len() as u64),
        // Packed integers, of as little as one byte each.
        (Attribute, 8) | (Tensor, 1 | 5 | 7) => Some(NUMBER_BYTES * bytes.len() as u64),
        _ => Some(LIST_BYTES + bytes.len() as u64),
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Some(value);
        }
    }
    None
}
