// An HTTP server on the given loopback port, which answers 500 if its arithmetic goes wrong.
package main

import (
	"log"
	"net/http"
	"os"
)

//go:noinline
func checksum(numbers []int) (sum int) {
	for i := range numbers {
		numbers[i] = i + 1
		sum += numbers[i]
	}
	return sum
}

func answer(w http.ResponseWriter, _ *http.Request) {
	if checksum(make([]int, 50000)) != 1250025000 {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(answer)))
}
