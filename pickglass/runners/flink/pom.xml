<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- The jars of Beam's Flink job server, which also hold an embedded Flink. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>pickglass</groupId>
  <artifactId>flink-job-server</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-runners-flink-${flink}</artifactId>
      <version>${beam}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.20</version>
    </dependency>
  </dependencies>
</project>
