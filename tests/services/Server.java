import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** An HTTP server on the given loopback port, which answers 500 if its arithmetic goes wrong. */
public class Server {
    static long checksum(int count) {
        long sum = 0;
        for (int i = 1; i <= count; i++) {
            sum += i;
        }
        return sum;
    }

    public static void main(String[] args) throws Exception {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
        HttpServer server = HttpServer.create(address, 0);
        server.createContext("/", exchange -> {
            exchange.getResponseHeaders().set("Connection", "close");
            exchange.sendResponseHeaders(checksum(200000) == 20000100000L ? 200 : 500, -1);
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
    }
}
