//! What this binary does when it is a task.

use std::{
    hint::black_box,
    io::{Read, Write},
    net::{SocketAddr, TcpStream, UdpSocket},
    process::ExitCode,
    thread,
    time::Duration,
};

use rustix::{
    net::{AddressFamily, SocketType, bind, listen, socket, sockopt},
    process::{DumpableBehavior, set_dumpable_behavior},
};

pub fn run(arguments: &[&str]) -> ExitCode {
    match arguments {
        ["serve", address, name] => serve(address.parse().unwrap(), name),
        ["serve-opaquely", address, name] => {
            set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
            serve(address.parse().unwrap(), name);
        }
        ["fetch", address] => match fetch(address.parse().unwrap()) {
            Ok(answer) => print!("{answer}"),
            Err(error) => print!("{:?}", error.kind()),
        },
        ["hog"] => drop(black_box(vec![1_u8; 256 << 20])),
        _ => panic!("no such app: {arguments:?}"),
    }
    ExitCode::SUCCESS
}

/// With `SO_REUSEPORT`, so that a test can put a second listener beside it.
pub fn listener(address: SocketAddr) -> std::net::TcpListener {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket(family, SocketType::STREAM, None).unwrap();
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
    sockopt::set_socket_reuseaddr(&socket, true).unwrap();
    sockopt::set_socket_reuseport(&socket, true).unwrap();
    bind(&socket, &address).unwrap();
    listen(&socket, 1024).unwrap();
    socket.into()
}

/// Answers each connection and each datagram with its name.
fn serve(address: SocketAddr, name: &str) {
    let (tcp, udp) = (listener(address), UdpSocket::bind(address).unwrap());
    println!("listening");
    thread::scope(|scope| {
        scope.spawn(|| {
            while let Ok((_, peer)) = udp.recv_from(&mut [0; 16]) {
                udp.send_to(name.as_bytes(), peer).ok();
            }
        });
        for mut stream in tcp.incoming().flatten() {
            stream.write_all(name.as_bytes()).ok();
        }
    });
}

pub fn fetch(address: SocketAddr) -> std::io::Result<String> {
    let patience = Duration::from_secs(20);
    let mut stream = TcpStream::connect_timeout(&address, patience)?;
    stream.set_read_timeout(Some(patience))?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}
