// Planted work in goroutines that are parked until a number is read. They then do that many rounds:
// heavy three units for each one of light. Within a unit they sleep, and their stacks grow and shrink.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

const pairs = 16

var done sync.WaitGroup

//go:noinline
func spin(depth int) (total int) {
	if depth > 0 {
		return spin(depth-1) + 1
	}
	time.Sleep(50 * time.Microsecond)
	for i := 0; i < 50000; i++ {
		total = total*31 + i
	}
	return total
}

//go:noinline
func unit(round int) { spin(round % 7 * 100) }

//go:noinline
func heavy(orders chan int) {
	for rounds := range orders {
		for i := 0; i < 3*rounds; i++ {
			unit(i)
		}
		done.Done()
	}
}

//go:noinline
func light(orders chan int) {
	for rounds := range orders {
		for i := 0; i < rounds; i++ {
			unit(i)
		}
		done.Done()
	}
}

func main() {
	var orders [2 * pairs]chan int
	for i := range orders {
		orders[i] = make(chan int)
		go [](func(chan int)){heavy, light}[i%2](orders[i])
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		rounds, _ := strconv.Atoi(lines.Text())
		done.Add(len(orders))
		for _, each := range orders {
			each <- rounds
			runtime.GC()
		}
		done.Wait()
		fmt.Println(rounds)
	}
}
