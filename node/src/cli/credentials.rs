//! Finds the cluster secret, makes one for a cluster on loopback, and turns it into tokens.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use gale_wire::secret::Secret;
use gale_wire::token::{self, Access, Claims};

use super::arguments::Grant;
use super::error::{Error, Result};
use super::output::tell;

pub const SECRET_VARIABLE: &str = "GALE_SECRET";
const TOKEN_VARIABLE: &str = "GALE_TOKEN";

/// Long enough that a difference between clocks does not matter.
const REQUEST_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// What a client has to show.
#[derive(Clone)]
pub enum Credentials {
    Secret(Secret),
    /// A token, and perhaps a secret that says which authority to trust.
    Token(String, Option<Secret>),
}

impl Credentials {
    /// `--secret-file`, else `GALE_TOKEN`, else the secret from anywhere else.
    pub fn find(secret_file: Option<&Path>) -> Result<Self> {
        match variable(TOKEN_VARIABLE).filter(|_| secret_file.is_none()) {
            Some(token) if !token.chars().all(|c| c.is_ascii_graphic()) => {
                Err(Error::Usage(format!("{TOKEN_VARIABLE} does not hold a token; `gale token` prints one")))
            }
            Some(token) => Ok(Self::Token(token, find_secret(None).ok())),
            None => find_secret(secret_file).map(Self::Secret),
        }
    }

    pub fn secret(&self) -> Option<&Secret> {
        match self {
            Self::Secret(secret) => Some(secret),
            Self::Token(_, secret) => secret.as_ref(),
        }
    }

    /// A token for one request.
    pub fn token(&self) -> Result<String> {
        match self {
            Self::Secret(secret) => issue(secret, &Grant { read_only: false, ttl: REQUEST_TOKEN_LIFETIME }, None),
            Self::Token(token, _) => Ok(token.clone()),
        }
    }
}

pub fn issue(secret: &Secret, grant: &Grant, topology: Option<String>) -> Result<String> {
    let access = if grant.read_only { Access::ReadOnly } else { Access::Admin };
    let claims = Claims::new(access, SystemTime::now(), grant.ttl);
    let mut claims = claims.map_err(|cause| Error::BadSecret { origin: "a new token".into(), cause })?;
    claims.topology = topology;
    Ok(token::issue(secret, &claims))
}

/// The file that [`find_secret`] reads, or `None` if it takes the variable.
pub fn file_of_secret(secret_file: Option<&Path>) -> Result<Option<PathBuf>> {
    match (secret_file, variable(SECRET_VARIABLE)) {
        (None, None) => default_file().map(Some),
        (file, _) => Ok(file.map(Path::to_owned)),
    }
}

/// `--secret-file`, else `GALE_SECRET`, else the file in the user's configuration folder.
pub fn find_secret(secret_file: Option<&Path>) -> Result<Secret> {
    match (secret_file, variable(SECRET_VARIABLE)) {
        (Some(file), _) => read(file),
        (None, Some(text)) => {
            Secret::new(&text).map_err(|cause| Error::BadSecret { origin: SECRET_VARIABLE.into(), cause })
        }
        (None, None) => read_private(&default_file()?),
    }
}

/// For nodes that are all on this machine, and so all find the same file.
pub fn find_or_make_secret(secret_file: Option<&Path>) -> Result<Secret> {
    match find_secret(secret_file) {
        Err(Error::NoSecret(file)) => make(&file),
        found => found,
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn default_file() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = configured.or_else(|| Some(env::home_dir()?.join(".config")));
    let homeless = || Error::Usage(format!("this user has no home folder; give --secret-file or {SECRET_VARIABLE}"));
    Ok(folder.ok_or_else(homeless)?.join("gale/secret"))
}

fn read(file: &Path) -> Result<Secret> {
    let text = fs::read_to_string(file).map_err(Error::file("read the cluster secret from", file))?;
    Secret::new(&text).map_err(|cause| Error::BadSecret { origin: file.display().to_string(), cause })
}

fn read_private(file: &Path) -> Result<Secret> {
    match fs::metadata(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NoSecret(file.into())),
        Ok(metadata) if metadata.permissions().mode() & 0o077 != 0 => Err(Error::ExposedSecret(file.into())),
        _ => read(file),
    }
}

/// Nodes that start together race to make the file. It appears whole or not at all, and all use the winner's.
fn make(file: &Path) -> Result<Secret> {
    let secret = Secret::generate().map_err(|cause| Error::BadSecret { origin: "a new secret".into(), cause })?;
    let folder = file.parent().unwrap_or(file);
    let save = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        draft(folder, &secret)?.persist_noclobber(file)?;
        fs::File::open(folder)?.sync_all()
    };
    match save() {
        Ok(()) => tell(&format!("Made a cluster secret in {}", file.display())),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(Error::file("save a cluster secret in", file)(error)),
    }
    read_private(file)
}

/// Changes the secret in one step, since a node may be reading it, and leaves the file to its owner.
pub fn replace(file: &Path, secret: &Secret) -> Result<()> {
    let save = || {
        let (file, earlier) = (file.canonicalize()?, fs::metadata(file)?);
        let folder = file.parent().unwrap_or(&file);
        let draft = draft(folder, secret)?;
        std::os::unix::fs::fchown(&draft, Some(earlier.uid()), Some(earlier.gid()))?;
        draft.as_file().set_permissions(earlier.permissions())?;
        draft.persist(&file)?;
        fs::File::open(folder)?.sync_all()
    };
    save().map_err(Error::file("save a cluster secret in", file))
}

fn draft(folder: &Path, secret: &Secret) -> std::io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", secret.expose())?;
    draft.as_file().sync_all().map(|()| draft)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::thread;

    use super::*;

    #[test]
    fn nodes_that_start_together_share_one_private_secret() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("gale/secret");
        let secrets: BTreeSet<String> = thread::scope(|scope| {
            let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| make(&file).unwrap().expose().to_owned())).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(secrets.len(), 1);
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(home.path().join("gale")).unwrap().count(), 1);
    }

    #[test]
    fn the_default_file_must_exist_and_be_private() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("secret");
        assert!(read_private(&file).unwrap_err().to_string().contains("openssl rand"));
        make(&file).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        assert!(read_private(&file).unwrap_err().to_string().contains("chmod 600"));
    }
}
