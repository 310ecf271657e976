//go:build unix

package localpg

import "golang.org/x/sys/unix"

// DiskSpace returns the bytes that an ordinary user may still write on a directory's disk, and its size.
func DiskSpace(dir string) (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, 0, err
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return int64(stat.Bavail) * block, int64(stat.Blocks) * block, nil
}
