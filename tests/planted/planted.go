// Planted work, for ever: heavy does three units for each one of light. unit has no frame.
// Given a file, it writes Go's own profile of a few rounds there instead.
package main

import (
	"fmt"
	"os"
	"runtime/pprof"
)

var sink int

//go:noinline
func unit(count int) (total int) {
	for i := 0; i < count; i++ {
		total = (total*31 + i) % 1000003
	}
	return total
}

//go:noinline
func units(count int) {
	for i := 0; i < count; i++ {
		sink += unit(20000)
	}
}

//go:noinline
func heavy() { units(30) }

//go:noinline
func light() { units(10) }

func main() {
	fmt.Println("ready")
	rounds := 1 << 60
	if len(os.Args) > 1 {
		file, err := os.Create(os.Args[1])
		if err != nil || pprof.StartCPUProfile(file) != nil {
			os.Exit(1)
		}
		defer pprof.StopCPUProfile()
		rounds = 1000
	}
	for ; rounds > 0; rounds-- {
		heavy()
		light()
	}
}
