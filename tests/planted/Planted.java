import java.util.function.IntUnaryOperator;

/** Planted work, for ever: heavy() does three units for each one of light(). */
public class Planted {
    static volatile int sink;

    static int unit(int count) {
        int total = 0;
        for (int i = 0; i < count; i++) {
            total = (total * 31 + i) % 1000003;
        }
        return total;
    }

    static void units(IntUnaryOperator work, int[] sizes) {
        for (int size : sizes) {
            sink += work.applyAsInt(size + 20000);
        }
    }

    static void heavy() {
        units(Planted::unit, new int[30]);
    }

    static void light() {
        units(Planted::unit, new int[10]);
    }

    public static void main(String[] args) {
        System.out.println("ready");
        while (true) {
            heavy();
            light();
        }
    }
}
