package cgroup

import (
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// These helpers go round package os, which would register each file with the poller.

func open(directory, name string, flags int) (int, error) {
	fd, err := unix.Open(directory+"/"+name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: directory + "/" + name, Err: err}
	}
	return fd, nil
}

func write(directory, name, value string) error {
	fd, err := open(directory, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, []byte(value)); err != nil {
		return &fs.PathError{Op: "write " + strconv.Quote(value) + " to", Path: directory + "/" + name, Err: err}
	}
	return nil
}

// read returns a small file, or nothing if it cannot be read.
func read(directory, name string) string {
	fd, err := open(directory, name, unix.O_RDONLY)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var buffer [1024]byte
	n, _ := unix.Read(fd, buffer[:])
	return string(buffer[:max(n, 0)])
}

// counter returns the number on the line that starts with key, or with an empty key
// the file's only number.
func counter(directory, name, key string) int64 {
	for line := range strings.Lines(read(directory, name)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			if value, err := strconv.ParseInt(strings.TrimSpace(rest), 10, 64); err == nil {
				return value
			}
		}
	}
	return 0
}
