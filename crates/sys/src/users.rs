//! Accounts, through the C library so that LDAP and its like are consulted.

use std::{
    ffi::{CStr, CString, OsStr},
    io,
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr,
};

/// Far more than the strings of any password entry.
const ENTRY_BYTES: usize = 64 * 1024;
/// The kernel's `NGROUPS_MAX`.
const MAX_GROUPS: libc::c_int = 65_536;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl User {
    pub fn home_of(name: &str) -> io::Result<Option<PathBuf>> {
        Ok(find_entry(&CString::new(name)?)?.and_then(|entry| entry.home))
    }
}

pub fn find_user(name: &str) -> io::Result<Option<User>> {
    let name = CString::new(name)?;
    let Some(Entry { uid, gid, .. }) = find_entry(&name)? else { return Ok(None) };

    let mut count = MAX_GROUPS;
    let mut groups = vec![0; MAX_GROUPS as usize];
    // SAFETY: `groups` has room for `count` entries.
    if unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) } < 0 {
        return Err(io::Error::other("the user is in too many groups"));
    }
    groups.truncate(count as usize);
    Ok(Some(User { uid, gid, groups }))
}

struct Entry {
    uid: u32,
    gid: u32,
    home: Option<PathBuf>,
}

fn find_entry(name: &CStr) -> io::Result<Option<Entry>> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; ENTRY_BYTES];
    let mut found = ptr::null_mut();
    // SAFETY: every pointer is to live memory of the size that the call expects or is told.
    let error = unsafe {
        let buffer = strings.as_mut_ptr();
        libc::getpwnam_r(name.as_ptr(), entry.as_mut_ptr(), buffer, strings.len(), &mut found)
    };
    if found.is_null() {
        return if error == 0 { Ok(None) } else { Err(io::Error::from_raw_os_error(error)) };
    }
    // SAFETY: a result that is not null means that the call filled in `entry`.
    let libc::passwd { pw_uid: uid, pw_gid: gid, pw_dir, .. } = unsafe { entry.assume_init() };
    // SAFETY: unless it is null, it points to a C string in `strings`, which is still alive.
    let home = (!pw_dir.is_null()).then(|| unsafe { CStr::from_ptr(pw_dir) });
    let home = home.map(|home| OsStr::from_bytes(home.to_bytes()).into());
    Ok(Some(Entry { uid, gid, home }))
}
