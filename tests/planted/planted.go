// Planted work, for ever: heavy does three units for each one of light. unit has no frame.
package main

import "fmt"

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
	for {
		heavy()
		light()
	}
}
