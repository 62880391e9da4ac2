// SPDX-License-Identifier: GPL-2.0

//! Joins the models of one machine, each of which has a socket in one directory.
//!
//! Over a connection, each side sends the files of its VRAM and its beacon, and from then on its
//! stores to the other's doorbells and registers.

use super::Device;
use crate::fabric::pci::Bar;
use crate::report::report;
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use vmm_sys_util::sock_ctrl_msg::ScmSocket;

/// A doorbell's size, and so the most bytes in a message.
const WORD: usize = 8;
/// The BAR, the length, the offset, and the bytes.
type Message = [u8; 2 + 4 + WORD];

/// Stores that have yet to be sent. Only the last to each address matters, so they take bounded
/// room, and a model never waits for its peer while it holds its own lock.
#[derive(Default)]
struct Pending {
    messages: Mutex<BTreeMap<(u8, u32), Message>>,
    added: Condvar,
}

impl Pending {
    fn add(&self, bar: Bar, offset: u64, data: &[u8]) {
        for (offset, bytes) in (offset as u32..).step_by(WORD).zip(data.chunks(WORD)) {
            let mut message = Message::default();
            message[..2].copy_from_slice(&[bar as u8, bytes.len() as u8]);
            message[2..6].copy_from_slice(&offset.to_le_bytes());
            message[6..][..bytes.len()].copy_from_slice(bytes);
            self.messages.lock().insert((bar as u8, offset), message);
        }
        self.added.notify_one();
    }

    fn send_all(&self, mut stream: UnixStream) -> io::Result<()> {
        loop {
            let mut messages = self.messages.lock();
            self.added
                .wait_while(&mut messages, |messages| messages.is_empty());
            let batch: Vec<_> = std::mem::take(&mut *messages).into_values().collect();
            drop(messages);
            stream.write_all(batch.as_flattened())?;
        }
    }
}

fn receive_all(device: &Device, mut stream: UnixStream) -> Option<()> {
    loop {
        let mut message = Message::default();
        stream.read_exact(&mut message).ok()?;
        let [bar, length, a, b, c, d, data @ ..] = message;
        let bar = Bar::ALL.into_iter().find(|&known| known as u8 == bar)?;
        device.write_bar(
            bar,
            u32::from_le_bytes([a, b, c, d]).into(),
            data.get(..length.into())?,
        );
    }
}

fn receive_file(stream: &UnixStream) -> io::Result<File> {
    Ok(stream
        .recv_with_fd(&mut [0])?
        .1
        .ok_or(ErrorKind::UnexpectedEof)?)
}

/// Makes the model at the other end of `stream` a peer, until that ends.
pub fn link(device: &Arc<Device>, stream: UnixStream) -> io::Result<()> {
    for file in device.files_for_peers() {
        stream.send_with_fd(&[0u8][..], file.as_raw_fd())?;
    }
    let files = [receive_file(&stream)?, receive_file(&stream)?];
    let pending = Arc::new(Pending::default());
    let (outbox, output) = (pending.clone(), stream.try_clone()?);
    let beacon = device.add_peer(
        &files,
        Box::new(move |bar, at, data| outbox.add(bar, at, data)),
    )?;
    let device = device.clone();
    thread::spawn(move || pending.send_all(output));
    thread::spawn(move || {
        receive_all(&device, stream);
        // A model that has died cannot say so itself.
        beacon.set_gone(true);
    });
    Ok(())
}

/// Links to the models that are in `directory` now, and to those that come later.
pub fn join(device: &Arc<Device>, directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let own = directory.join(std::process::id().to_string());
    // An earlier process with this number may have left its socket.
    let _ = fs::remove_file(&own);
    let (listener, acceptor) = (UnixListener::bind(&own)?, device.clone());
    thread::spawn(move || {
        for stream in listener.incoming() {
            if let Err(error) = stream.and_then(|stream| link(&acceptor, stream)) {
                report!("cannot link to a peer: {error}");
            }
        }
    });
    let others = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    // Nothing listens at the socket of a model that has ended.
    let mut streams = others
        .filter(|path| *path != own)
        .flat_map(UnixStream::connect);
    streams.try_for_each(|stream| link(device, stream))
}
