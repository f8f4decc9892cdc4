use std::{
    env, fs,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{PermissionsExt, symlink},
            net::{SocketAddr, UnixListener},
            process::CommandExt,
        },
    },
    path::PathBuf,
    time::Duration,
};

use musher_host::{Access, Bind, Level, Overlay, Program, Room, Sandbox, View};
use tempfile::TempDir;

use crate::support::*;

const NOBODY: u32 = 65534;

/// A workspace under `/tmp`, and a folder elsewhere that this user can write outside the sandbox.
struct Scene {
    workspace: TempDir,
    outside: TempDir,
    sandbox: Sandbox,
    access: Access,
}

impl Scene {
    async fn at(level: Level) -> Self {
        assert!(level.works().await.unwrap(), "this system has no {} sandbox", level.name());
        let (workspace, outside) = (folder_with_fifo().await, TempDir::new_in("/var/tmp").unwrap());
        let access = Access { writable: vec![workspace.path().into()], ..Access::default() };
        Self { workspace, outside, sandbox: Sandbox::at(level), access }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.workspace.path().join(name)
    }

    fn unconfined(&self, script: &str) -> Program {
        bash(script).current_dir(self.workspace.path()).env("OUTSIDE", self.outside.path())
    }

    async fn room(&self) -> &Room {
        self.sandbox.room().await.unwrap().unwrap()
    }

    async fn program(&self, script: &str) -> Program {
        let confinement = self.room().await.confine(self.access.clone()).await;
        self.unconfined(script).confined(confinement.unwrap())
    }

    async fn allows(&self, script: &str) -> String {
        stdout(self.program(script).await).await
    }

    async fn refuses(&self, scripts: &[&str]) {
        for script in scripts {
            let code = run(self.program(script).await).await.code();
            // A script that bash could not read or find would prove nothing.
            assert!(matches!(code, Some(1 | 32)), "{script} gave {code:?} in {:?}", self.sandbox);
        }
    }
}

/// Makes two tests of each function, one for each kind of sandbox.
macro_rules! at_each_level {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[needs(namespaces)]
            #[tokio::test]
            async fn in_namespaces() {
                $test(Scene::at(Level::Namespaces).await).await;
            }

            #[needs(landlock)]
            #[tokio::test]
            async fn under_landlock() {
                $test(Scene::at(Level::Landlock).await).await;
            }
        }
    )*};
}

at_each_level!(
    only_the_writable_paths_can_be_changed,
    a_workspace_that_is_only_visible_can_be_read_but_not_changed,
    a_writable_path_inside_the_workspace_cannot_be_pointed_elsewhere,
    the_temporary_folder_lasts_for_one_session,
    hidden_paths_outside_the_workspace_cannot_be_read,
    a_hidden_file_in_a_frozen_folder_stays_hidden_when_it_is_replaced_or_created,
    the_hosts_network_is_out_of_reach_unless_allowed,
    the_hosts_unix_sockets_are_out_of_reach_even_with_the_network,
    a_socket_of_the_host_is_out_of_reach_even_in_the_workspace,
    a_command_has_no_capabilities_and_cannot_look_into_musher,
    nothing_in_a_sandbox_survives_a_stop_or_a_drop,
);

fn connect_to_socket(path: &str) -> String {
    format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => qq({path})) or exit 1'")
}

async fn only_the_writable_paths_can_be_changed(scene: Scene) {
    stdout(scene.unconfined("echo kept >$OUTSIDE/file; ln -s $OUTSIDE link")).await;
    let work = "mkdir a b; echo x >a/f; mv a/f b; rm -r a; echo >/dev/null; cat b/f link/file";
    assert_eq!(scene.allows(work).await, "x\nkept\n");
    let attempts = [
        "touch $OUTSIDE/new",
        "echo >link/file",
        "rm $OUTSIDE/file",
        "perl -e 'truncate q(link/file), 0 or exit 1'",
        "ln $OUTSIDE/file hard && echo >hard",
    ];
    scene.refuses(&attempts).await;
    assert_eq!(stdout(scene.unconfined("ls $OUTSIDE; cat link/file")).await, "file\nkept\n");
}

async fn a_workspace_that_is_only_visible_can_be_read_but_not_changed(mut scene: Scene) {
    fs::write(scene.path("file"), "text").unwrap();
    scene.access.visible = std::mem::take(&mut scene.access.writable);
    assert_eq!(scene.allows("cat file $PWD/file").await, "texttext");
    scene.refuses(&["touch new", "echo >file", "rm $PWD/file"]).await;
}

async fn a_writable_path_inside_the_workspace_cannot_be_pointed_elsewhere(mut scene: Scene) {
    scene.access.writable.push(scene.path("target"));
    scene.allows("ln -s $OUTSIDE target").await;
    scene.refuses(&["touch target/new"]).await;
}

async fn the_temporary_folder_lasts_for_one_session(mut scene: Scene) {
    let name = scene.workspace.path().file_name().unwrap().display().to_string() + "-note";
    scene.allows(&format!("cd $TMPDIR; echo x >{name}; mkdir -p a/b; chmod 0 a")).await;
    assert_eq!(scene.allows(&format!("cat $TMPDIR/{name}")).await, "x\n");
    let find = format!("shopt -s nullglob; echo {:?}/*/{name}*", env::temp_dir());
    assert_ne!(stdout(bash(&find)).await, "\n");
    scene.sandbox.close().await;
    assert_eq!(stdout(bash(&find)).await, "\n");
    scene.sandbox = Sandbox::default();
    scene.refuses(&[&format!("cat $TMPDIR/{name}")]).await;
}

#[needs(namespaces)]
#[tokio::test]
async fn tmp_is_private_unless_it_is_made_writable() {
    let mut scene = Scene::at(Level::Namespaces).await;
    let other = TempDir::new_in("/tmp").unwrap();
    let write = format!("mkdir -p {0:?}; touch {0:?}/file $TMPDIR/file", other.path());
    scene.allows(&write).await;
    assert!(!other.path().join("file").exists());
    scene.access.writable.push("/tmp".into());
    scene.allows(&write).await;
    assert!(other.path().join("file").exists());
}

async fn hidden_paths_outside_the_workspace_cannot_be_read(mut scene: Scene) {
    stdout(scene.unconfined("cd $OUTSIDE; mkdir d; echo x | tee d/key key open; ln -s key link"))
        .await;
    scene.access.hidden =
        ["d", "key", "missing"].map(|name| scene.outside.path().join(name)).into();
    assert_eq!(scene.allows("cat $OUTSIDE/open").await, "x\n");
    scene.refuses(&["cat $OUTSIDE/d/key", "cat $OUTSIDE/key", "cat $OUTSIDE/link"]).await;
}

async fn a_hidden_file_in_a_frozen_folder_stays_hidden_when_it_is_replaced_or_created(
    mut scene: Scene,
) {
    stdout(scene.unconfined("mkfifo go; cd $OUTSIDE; echo old >key; echo open >other")).await;
    scene.access.hidden = ["key", "later"].map(|name| scene.outside.path().join(name)).into();
    scene.access.frozen = vec![scene.outside.path().into()];
    let reader = "cat go; cd $OUTSIDE; cat key later other 2>/dev/null; true";
    let writer = "exec 3>go; cd $OUTSIDE; echo new | tee later >next; mv next key";
    let (seen, _) = tokio::join!(scene.allows(reader), stdout(scene.unconfined(writer)));
    assert_eq!(seen, "open\n");
}

#[needs(namespaces)]
#[tokio::test]
async fn restricted_paths_in_the_workspace_cannot_be_uncovered_moved_or_replaced() {
    let mut scene = Scene::at(Level::Namespaces).await;
    stdout(scene.unconfined("mkdir -p a/b real home; echo x | tee a/b/key real/config")).await;
    symlink("real", scene.path("link")).unwrap();
    scene.access.hidden = vec![scene.path("a/b/key"), scene.path("home/not-yet")];
    scene.access.protected = vec![scene.path("link/config")];
    assert_eq!(scene.allows("touch a/b/other real/other; cat link/config").await, "x\n");
    let attempts = [
        "cat a/b/key",
        "chmod 600 a/b/key",
        "ln a/b/key copy",
        "mv a/b/key copy",
        "mv a/b a/c",
        "mv a c",
        "umount a/b/key",
        "unshare -Um umount a/b/key",
        "cat /proc/1/root/$PWD/a/b/key",
        "echo >real/config",
        "rm link",
        "mv real other",
        "touch home/not-yet",
    ];
    scene.refuses(&attempts).await;
    scene.allows("chmod 0 a").await;
    scene.refuses(&["chmod 700 a; cat a/b/key"]).await;
}

#[needs(landlock)]
#[tokio::test]
async fn landlock_alone_is_no_sandbox_for_a_path_hidden_in_the_workspace() {
    let mut scene = Scene::at(Level::Landlock).await;
    scene.access.hidden = vec![scene.path("alive")];
    assert!(scene.room().await.confine(scene.access.clone()).await.is_none());
}

#[needs(namespaces)]
#[tokio::test]
async fn an_overlay_takes_the_changes_and_a_mirror_keeps_the_restrictions() {
    let mut scene = Scene::at(Level::Namespaces).await;
    let prepare = "echo x >key; cd $OUTSIDE; mkdir 'a,b:c' elsewhere; echo old >a,b:c/file";
    stdout(scene.unconfined(prepare)).await;
    let [place, store, to] =
        ["a,b:c", "store", "elsewhere"].map(|it| scene.outside.path().join(it));
    let overlay = Overlay { lower: vec![place.clone()], place, store: store.clone() };
    let mirror = Some(Bind { from: scene.workspace.path().into(), to });
    scene.access.view = View { overlays: vec![overlay], mirror, ..View::default() };
    scene.access.hidden = vec![scene.path("key")];

    scene.allows("cd $OUTSIDE; echo new >>a,b:c/file && touch elsewhere/made").await;
    scene.refuses(&["cat $OUTSIDE/elsewhere/key"]).await;

    assert!(scene.path("made").exists());
    assert_eq!(stdout(scene.unconfined("cat $OUTSIDE/a,b:c/file")).await, "old\n");
    assert_eq!(fs::read(Overlay::changes_in(&store).join("file")).unwrap(), b"old\nnew\n");
}

#[needs(namespaces)]
#[tokio::test]
async fn musher_can_listen_in_a_room_and_an_annex_has_a_loopback_of_its_own() {
    let scene = Scene::at(Level::Namespaces).await;
    let socket = scene.room().await.loopback().unwrap().socket(false).await.unwrap();
    socket.bind("127.0.0.1:8123".parse().unwrap()).unwrap();
    let _listener = socket.listen(5).unwrap();
    let connect = ": >/dev/tcp/127.0.0.1/8123";
    scene.allows(connect).await;
    let annex = scene.room().await.annex().await.unwrap();
    let confinement = annex.confine(scene.access.clone()).await.unwrap();
    assert_eq!(run(scene.unconfined(connect).confined(confinement)).await.code(), Some(1));
}

async fn the_hosts_network_is_out_of_reach_unless_allowed(mut scene: Scene) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": >/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    scene.refuses(&[&connect]).await;
    scene.access.has_network = true;
    scene.allows(&connect).await;
}

#[needs(landlock)]
#[tokio::test]
async fn without_namespaces_the_loopback_has_only_the_sessions_servers_and_the_given_ports() {
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let (host, own) =
        (format!(": >/dev/tcp/127.0.0.1/{tcp_port}"), ": >/dev/tcp/127.0.0.1/$(<port)");
    let without_connect = format!(
        "perl -MSocket -e 'socket S, PF_INET, SOCK_STREAM, 0 or die;
        send S, q(x), {}, pack_sockaddr_in({tcp_port}, INADDR_LOOPBACK) or exit 1'",
        libc::MSG_FASTOPEN
    );
    let serve = "perl -MIO::Socket -e '$tcp = IO::Socket::INET->new(Listen => 5) or die;
        system q(echo ) . $tcp->sockport . q( >port; printf x >alive); sleep'";
    let mut scene = Scene::at(Level::Landlock).await;
    let _server = scene.program(serve).await.spawn().await.unwrap();
    Lifeline::wait_in(scene.workspace.path()).await;
    scene.allows(own).await;
    scene
        .refuses(&[&host, &without_connect, &format!("echo >/dev/udp/127.0.0.1/{udp_port}")])
        .await;
    scene.access.host_ports.push(tcp_port);
    scene.allows(&host).await;
    let _first = std::mem::replace(&mut scene.sandbox, Sandbox::at(Level::Landlock));
    scene.refuses(&[own]).await;
}

#[needs(namespaces)]
#[tokio::test]
async fn one_sessions_commands_reach_each_others_servers_and_another_sessions_do_not() {
    let mut scene = Scene::at(Level::Namespaces).await;
    let serve = "perl -MIO::Socket -e '
        $tcp = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:8123), Listen => 5) or die;
        $unix = IO::Socket::UNIX->new(Local => q(/tmp/socket), Listen => 5) or die;
        system q(printf x >alive); sleep'";
    let _server = scene.program(serve).await.spawn().await.unwrap();
    Lifeline::wait_in(scene.workspace.path()).await;
    let (tcp, unix) = (": >/dev/tcp/127.0.0.1/8123", connect_to_socket("/tmp/socket"));
    scene.allows(&format!("{tcp} && {unix}")).await;
    let _first = std::mem::take(&mut scene.sandbox);
    scene.refuses(&[tcp, &unix]).await;
}

async fn the_hosts_unix_sockets_are_out_of_reach_even_with_the_network(mut scene: Scene) {
    let path = scene.outside.path().join("socket");
    let name = SocketAddr::from_abstract_name(path.as_os_str().as_encoded_bytes()).unwrap();
    let _servers = [UnixListener::bind(&path).unwrap(), UnixListener::bind_addr(&name).unwrap()];
    for prefix in ["", "\\0"] {
        let connect = connect_to_socket(&format!("{prefix}{}", path.display()));
        stdout(scene.unconfined(&connect)).await;
        for has_network in [false, true] {
            scene.access.has_network = has_network;
            scene.refuses(&[&connect]).await;
        }
    }
}

async fn a_socket_of_the_host_is_out_of_reach_even_in_the_workspace(scene: Scene) {
    let _server = UnixListener::bind(scene.path("socket")).unwrap();
    stdout(scene.unconfined(&connect_to_socket("socket"))).await;
    scene.refuses(&[&connect_to_socket("socket")]).await;
}

#[needs(namespaces, linux_5_19)]
#[tokio::test]
async fn a_running_command_reaches_its_neighbours_sockets_and_none_that_the_host_binds() {
    let mut scene = Scene::at(Level::Namespaces).await;
    stdout(scene.unconfined("cd $OUTSIDE; mkdir -p open/sub; mkfifo gate; ln -s host open/link"))
        .await;
    let open = scene.outside.path().join("open");
    scene.access.writable.push(open.clone());
    let serve = r#"exec 3>alive; cd $OUTSIDE/open; perl -MIO::Socket::UNIX -e '
        @all = map { IO::Socket::UNIX->new(Local => $_, Listen => 9) or die } qw(near taken /tmp/near);
        syswrite STDOUT, "x"; sleep' >&3"#;
    let _server = scene.program(serve).await.spawn().await.unwrap();
    let _serving = Lifeline::wait_in(scene.workspace.path()).await;

    let visit = r#"printf x >alive; cd $OUTSIDE/open; cat ../gate; exec 4<.; perl -MIO::Socket::UNIX -e '
        $own = IO::Socket::UNIX->new(Local => "draft", Listen => 9); rename "draft", "sub/own" or die;
        @more = map { IO::Socket::UNIX->new(Local => $_, Listen => 9) } "/dev/shm/own", "\0own";
        print map { IO::Socket::UNIX->new(Peer => $_) ? "+" : "-" } "\0own", @ARGV' \
        /dev/shm/own sub/own near $PWD/near /proc/self/fd/4/near /tmp/near host link taken ../host"#;
    let bind = async {
        let _started = Lifeline::wait_in(scene.workspace.path()).await;
        fs::remove_file(open.join("taken")).unwrap();
        let servers =
            ["host", "taken", "../host"].map(|it| UnixListener::bind(open.join(it)).unwrap());
        stdout(scene.unconfined(": >$OUTSIDE/gate")).await;
        servers
    };
    let (reached, _servers) = tokio::join!(scene.allows(visit), bind);
    assert_eq!(reached, "+++++++----");
}

async fn a_command_has_no_capabilities_and_cannot_look_into_musher(scene: Scene) {
    let status =
        scene.allows("grep -E '^(Cap(Eff|Prm)|NoNewPrivs|Seccomp):' /proc/self/status").await;
    let values: Vec<_> = status.split_whitespace().skip(1).step_by(2).collect();
    assert_eq!(values, ["0000000000000000", "0000000000000000", "1", "2"]);
    let musher = format!("cat /proc/{}/environ", std::process::id());
    scene.refuses(&[&musher, "cat /proc/$PPID/environ"]).await;
}

#[needs(namespaces)]
#[tokio::test]
async fn no_disk_is_in_dev_and_only_the_expected_mounts_are_writable() {
    let scene = Scene::at(Level::Namespaces).await;
    assert_eq!(scene.allows("find /dev -type b 2>/dev/null; true").await, "");
    let writable = scene.allows("awk '$6 ~ /^rw/ { print $5 }' /proc/self/mountinfo | sort").await;
    let expected = ["/dev/pts", "/dev/shm", "/tmp", scene.workspace.path().to_str().unwrap()];
    assert!(writable.lines().all(|mount| expected.contains(&mount)), "{writable}");
}

async fn nothing_in_a_sandbox_survives_a_stop_or_a_drop(scene: Scene) {
    for is_dropped in [false, true] {
        let (mut process, _output) = scene.program(STUBBORN).await.spawn().await.unwrap();
        let lifeline = Lifeline::wait_in(scene.workspace.path()).await;
        if !is_dropped {
            process.stop(Duration::from_millis(10)).await;
            assert!(!lifeline.is_held());
        }
        drop(process);
        lifeline.wait_until_let_go().await;
    }
}

#[needs(root, namespaces)]
#[tokio::test]
async fn all_of_this_holds_for_an_unprivileged_user_too() {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    #[expect(clippy::disallowed_methods, reason = "a keeper does not change user")]
    let mut tests = std::process::Command::new(copy_of_this_binary(folder.path()).await);
    tests.args(["--skip", "for_an_unprivileged_user"]).uid(NOBODY).gid(NOBODY).current_dir(&folder);
    let output = tests.env("HOME", folder.path()).env("PATH", "/usr/bin:/bin").output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(text.contains("test result: ok") && text.contains("sandbox::"), "{text}");
}
