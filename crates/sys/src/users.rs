//! Accounts, through the C library so that LDAP and its like are consulted.

use std::{ffi::CString, io, mem::MaybeUninit, ptr};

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

pub fn find_user(name: &str) -> io::Result<Option<User>> {
    let name = CString::new(name)?;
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
    let libc::passwd { pw_uid: uid, pw_gid: gid, .. } = unsafe { entry.assume_init() };

    let mut count = MAX_GROUPS;
    let mut groups = vec![0; MAX_GROUPS as usize];
    // SAFETY: `groups` has room for `count` entries.
    if unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) } < 0 {
        return Err(io::Error::other("the user is in too many groups"));
    }
    groups.truncate(count as usize);
    Ok(Some(User { uid, gid, groups }))
}
