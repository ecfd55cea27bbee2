//! Things that can be made to fail: a network, a disk and a PostgreSQL server, all of them the test's own.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{Folder, World, available, command, run};

/// The same seed gives the same rolls.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % sides
    }
}

pub(crate) struct Weather {
    pub(crate) upstream: String,
    /// So many reads in a hundred cut the connection, and as many are delayed. A cut on the way back loses a reply.
    pub(crate) trouble: usize,
    pub(crate) lost_requests: usize,
    pub(crate) lost_replies: usize,
    dice: Dice,
}

/// A TCP proxy. Returns its URL too.
pub(crate) fn network(world: &World, seed: u64) -> (String, Arc<Mutex<Weather>>) {
    let listener = world.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let weather = Arc::new(Mutex::new(Weather {
        upstream: String::new(),
        trouble: 0,
        lost_requests: 0,
        lost_replies: 0,
        dice: Dice(seed),
    }));
    let (url, shared) = (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&weather));
    world.runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, Arc::clone(&shared)));
        }
    });
    (url, weather)
}

async fn relay(mut client: TcpStream, weather: Arc<Mutex<Weather>>) -> std::io::Result<()> {
    let upstream = weather.lock().unwrap().upstream.clone();
    let (mut server, mut request, mut reply) =
        (TcpStream::connect(upstream).await?, vec![0; 1 << 16], vec![0; 1 << 16]);
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    loop {
        let (length, is_reply) = tokio::select! {
            read = client.read(&mut request) => (read?, false),
            read = server.read(&mut reply) => (read?, true),
        };
        let delay = {
            let mut weather = weather.lock().unwrap();
            let roll = weather.dice.roll(100);
            if length == 0 || roll < weather.trouble {
                *(if is_reply { &mut weather.lost_replies } else { &mut weather.lost_requests }) +=
                    usize::from(length > 0);
                return Ok(());
            }
            if roll < 2 * weather.trouble { weather.dice.roll(500) } else { 0 }
        };
        tokio::time::sleep(Duration::from_millis(delay as u64)).await;
        if is_reply { client.write_all(&reply[..length]).await? } else { server.write_all(&request[..length]).await? }
    }
}

/// A small file system in memory.
pub(crate) struct Disk(PathBuf);

impl Disk {
    pub(crate) fn mount(at: PathBuf) -> Option<Self> {
        std::fs::create_dir_all(&at).unwrap();
        let mounted =
            run(command("mount").args(["-t", "tmpfs", "-o", "size=256m,mode=700", "none"]).arg(&at)).code == 0;
        available("the right to mount a tmpfs", mounted).then_some(Self(at))
    }

    pub(crate) fn full_during(&self, work: impl FnOnce()) {
        let ballast = self.0.join("ballast");
        std::io::copy(
            &mut std::io::repeat(1),
            &mut std::io::BufWriter::with_capacity(1 << 20, std::fs::File::create(&ballast).unwrap()),
        )
        .unwrap_err();
        work();
        std::fs::remove_file(ballast).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        run(command("umount").arg("--lazy").arg(&self.0));
    }
}

pub(crate) struct Cluster {
    folder: Folder,
    port: u16,
}

impl Cluster {
    /// With the databases `postgres` and `keys`.
    pub(crate) fn start() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = Self { folder: Folder::new(), port };
        run(command("chown").arg("postgres").arg(cluster.folder.path("")));
        cluster.control("initdb -o '--auth=trust --no-sync --username=postgres'").exits(0);
        cluster.crash_and_restart();
        run(command("psql").args([&cluster.url("postgres"), "-c", "CREATE DATABASE keys"])).exits(0);
        cluster
    }

    pub(crate) fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    fn control(&self, arguments: &str) -> super::Done {
        let user = if rustix::process::geteuid().is_root() { "runuser -u postgres --" } else { "" };
        let script = format!("{user} $(pg_config --bindir)/pg_ctl --silent --pgdata . {arguments}");
        run(command("sh").args(["-c", &script]).current_dir(self.folder.path("")))
    }

    pub(crate) fn crash_and_restart(&self) {
        self.control("stop --mode immediate");
        self.control(&format!("start --log log -o \"-h 127.0.0.1 -p {} -k ''\"", self.port)).exits(0);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.control("stop --mode immediate");
    }
}
