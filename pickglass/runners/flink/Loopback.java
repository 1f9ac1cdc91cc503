import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Arrays;

/**
 * Runs the main class args[0] with its servers on loopback, until standard input closes.
 *
 * <p>Beam's gRPC servers bind the wildcard address whatever host they are given, and its job service
 * runs any job that it is sent. So the one object that stands for that address is pointed at
 * 127.0.0.1.
 */
public class Loopback {
  public static void main(String[] args) throws Exception {
    Field holder = InetAddress.class.getDeclaredField("holder");
    holder.setAccessible(true);
    Object wildcard = holder.get(new InetSocketAddress(0).getAddress());
    Field address = wildcard.getClass().getDeclaredField("address");
    address.setAccessible(true);
    address.setInt(wildcard, 0x7f000001);
    if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
      throw new IllegalStateException("cannot keep this Java's servers on loopback; use Java 25");
    }

    Thread follow = new Thread(() -> {
      try {
        System.in.read();
      } catch (java.io.IOException ignored) {
        // A broken pipe says the same: the parent has gone.
      }
      System.exit(0);
    });
    follow.setDaemon(true);
    follow.start();

    Object rest = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
  }
}
